//! Browser sessions. A session is an encrypted cookie that holds the viewer's token. So the server
//! stores no token, and other programs on the same host, to which browsers also send the cookie,
//! cannot read it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use axum_extra::extract::{CookieJar, PrivateCookieJar};
use cookie::{Cookie, CookieBuilder, Key, SameSite};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::oidc::PendingSignIn;
use crate::clock::Clock;

const SESSION_SECONDS: i64 = 12 * 3_600;
/// Nomad gives an OIDC sign-in one minute. Its cookie lasts longer, so that a callback which comes
/// too late can be told from one that this browser never asked for.
const PENDING_LIFETIME: cookie::time::Duration = cookie::time::Duration::minutes(15);
/// The start-up link expires, because a service prints it into a log that others may read later.
const LINK_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub enum Credential {
    /// A token from a header or the sign-in form, which could be a guess.
    Token(SecretString),
    /// A token that is no guess: from a session cookie, an OIDC sign-in or the start-up link.
    SignedIn(SecretString),
}

impl Credential {
    pub(super) fn secret(&self) -> &SecretString {
        match self {
            Self::Token(secret) | Self::SignedIn(secret) => secret,
        }
    }
}

/// The content of a session cookie that has not expired.
pub struct Session {
    /// A digest of the cookie's value, which identifies the session without revealing its token.
    pub digest: String,
    /// In seconds since 1970.
    pub expires_at: i64,
    credential: Credential,
}

pub struct Sessions {
    key: Key,
    clock: Clock,
    /// Browsers do not separate cookies by port, so the name has the port in it.
    cookie_name: String,
    cookie_path: String,
    is_https: bool,
    /// The code of the start-up link and when it was issued, until it is used.
    link_code: Mutex<Option<(String, Instant)>>,
    /// The sessions that were signed out, by their digest, each with its expiry.
    signed_out: Mutex<HashMap<String, i64>>,
}

impl Sessions {
    pub fn new(
        key: Key,
        clock: Clock,
        signed_out: HashMap<String, i64>,
        port: u16,
        base_path: &str,
        is_https: bool,
    ) -> Self {
        Self {
            key,
            clock,
            cookie_name: format!("csiwatch_session_{port}"),
            cookie_path: if base_path.is_empty() { "/" } else { base_path }.into(),
            is_https,
            link_code: Mutex::default(),
            signed_out: signed_out.into(),
        }
    }

    /// Returns a code that signs in once, as csiwatch's own token.
    pub fn issue_link(&self) -> String {
        let code = uuid::Uuid::new_v4().simple().to_string();
        *self.link_code.lock().unwrap() = Some((code.clone(), Instant::now()));
        code
    }

    /// Uses the code up, and returns whether it was good.
    pub(super) fn redeem_link(&self, code: &str) -> bool {
        let mut link_code = self.link_code.lock().unwrap();
        link_code
            .take_if(|(issued, _)| issued == code)
            .is_some_and(|(_, issued_at)| issued_at.elapsed() < LINK_LIFETIME)
    }

    /// Makes the cookie of a new session. Its value is `EXPIRY.NONCE:TOKEN`.
    pub fn open(&self, credential: &Credential) -> PrivateCookieJar {
        let expires_at = self.clock.now().as_second() + SESSION_SECONDS;
        let nonce = uuid::Uuid::new_v4().simple();
        let token = credential.secret().expose_secret();
        let cookie = self.cookie("", format!("{expires_at}.{nonce}:{token}"));
        PrivateCookieJar::new(self.key.clone()).add(cookie)
    }

    /// Signs out, so that no copy of the request's cookie works any more. Returns the removal of
    /// the cookie, and the session for the caller to store as signed out.
    pub fn close(&self, headers: &HeaderMap) -> (CookieJar, Option<Session>) {
        let session = self.session_in(headers);
        let now = self.clock.now().as_second();
        let mut signed_out = self.signed_out.lock().unwrap();
        signed_out.retain(|_, expires_at| *expires_at >= now);
        if let Some(session) = &session {
            signed_out.insert(session.digest.clone(), session.expires_at);
        }
        (self.removal(""), session)
    }

    /// The credential of the request's session, unless that has expired or was signed out.
    pub fn read(&self, headers: &HeaderMap) -> Option<Credential> {
        let session = self.session_in(headers)?;
        if self
            .signed_out
            .lock()
            .unwrap()
            .contains_key(&session.digest)
        {
            return None;
        }
        Some(session.credential)
    }

    fn session_in(&self, headers: &HeaderMap) -> Option<Session> {
        let cookie = self.decrypt(headers, "")?;
        let (expiry_and_nonce, token) = cookie.value().split_once(':')?;
        let expires_at: i64 = expiry_and_nonce.split('.').next()?.parse().ok()?;
        if expires_at <= self.clock.now().as_second() {
            return None;
        }
        Some(Session {
            digest: hex::encode(Sha256::digest(cookie.value())),
            expires_at,
            credential: Credential::SignedIn(token.into()),
        })
    }

    /// Makes the cookie that a browser keeps while it is at its identity provider.
    pub fn save_pending(&self, pending: &PendingSignIn) -> PrivateCookieJar {
        let value = serde_json::to_string(pending).expect("every map has text keys");
        let cookie = self.cookie(&pending_suffix(&pending.state), value);
        PrivateCookieJar::new(self.key.clone()).add(cookie.max_age(PENDING_LIFETIME))
    }

    /// Returns the removal of the cookie that [`Self::save_pending`] made, and its content.
    pub fn take_pending(
        &self,
        state: &str,
        headers: &HeaderMap,
    ) -> (CookieJar, Option<PendingSignIn>) {
        let suffix = pending_suffix(state);
        let pending = self
            .decrypt(headers, &suffix)
            .and_then(|cookie| serde_json::from_str(cookie.value()).ok());
        (self.removal(&suffix), pending)
    }

    fn decrypt(&self, headers: &HeaderMap, suffix: &str) -> Option<Cookie<'static>> {
        PrivateCookieJar::from_headers(headers, self.key.clone())
            .get(&format!("{}{suffix}", self.cookie_name))
    }

    fn removal(&self, suffix: &str) -> CookieJar {
        CookieJar::new().add(self.cookie(suffix, String::new()).removal())
    }

    fn cookie(&self, suffix: &str, value: String) -> CookieBuilder<'static> {
        Cookie::build((format!("{}{suffix}", self.cookie_name), value))
            .path(self.cookie_path.clone())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.is_https)
    }
}

/// Each pending sign-in has a cookie of its own name, so that two tabs can sign in at once.
fn pending_suffix(state: &str) -> String {
    format!("_away_{}", hex::encode(&Sha256::digest(state)[..8]))
}
