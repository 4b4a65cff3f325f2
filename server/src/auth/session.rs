//! A browser's sign-in is a sealed cookie. The server stores no token, and other programs on the same host,
//! which browsers also send the cookie to, cannot read it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use axum_extra::extract::{CookieJar, PrivateCookieJar};
use cookie::{Cookie, CookieBuilder, Key, SameSite};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::clock;

const LIFETIME_SECONDS: i64 = 12 * 3_600;
/// Nomad gives a sign-in a minute. The cookie outlasts that, so that a late answer can be told from a foreign one.
const AWAY_LIFETIME: cookie::time::Duration = cookie::time::Duration::minutes(15);
/// A service prints its link into a log, which others may read later.
const LINK_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub enum Credential {
    Token(SecretString),
    /// From a cookie, and so accepted once.
    SignedIn(SecretString),
    /// The token that csiwatch itself watches with, through the link that it printed.
    Own,
}

pub struct Sessions {
    key: Key,
    /// Cookies are not separated by port, so it has the port in it.
    name: String,
    path: String,
    secure: bool,
    link_code: Mutex<Option<(String, Instant)>>,
    /// By their digest, the sign-ins that were ended, with their expiry.
    ended: Mutex<HashMap<String, i64>>,
}

impl Sessions {
    pub fn new(
        key: Key,
        ended: HashMap<String, i64>,
        port: u16,
        base_path: &str,
        secure: bool,
    ) -> Self {
        let path = if base_path.is_empty() { "/" } else { base_path }.into();
        Self {
            key,
            name: format!("csiwatch_session_{port}"),
            path,
            secure,
            link_code: Mutex::default(),
            ended: ended.into(),
        }
    }

    /// A code that signs in once, as csiwatch's own token.
    pub fn issue_link(&self) -> String {
        let code = uuid::Uuid::new_v4().simple().to_string();
        self.link_code
            .lock()
            .unwrap()
            .insert((code, Instant::now()))
            .0
            .clone()
    }

    pub fn redeem_link(&self, code: &str) -> Option<Credential> {
        let (_, issued_at) = self
            .link_code
            .lock()
            .unwrap()
            .take_if(|(issued, _)| issued == code)?;
        (issued_at.elapsed() < LINK_LIFETIME).then_some(Credential::Own)
    }

    pub fn open(&self, credential: &Credential) -> PrivateCookieJar {
        let token = match credential {
            Credential::Token(secret) | Credential::SignedIn(secret) => secret.expose_secret(),
            Credential::Own => "",
        };
        let sealed = format!(
            "{}.{}:{token}",
            clock::now().as_second() + LIFETIME_SECONDS,
            uuid::Uuid::new_v4().simple()
        );
        PrivateCookieJar::new(self.key.clone()).add(self.cookie("", sealed))
    }

    /// No copy of the cookie works after this. Returns its digest and its expiry too, to be stored.
    pub fn close(&self, headers: &HeaderMap) -> (CookieJar, Option<(String, i64)>) {
        let closed = self
            .unseal(headers)
            .map(|(digest, expiry, _)| (digest, expiry));
        let mut ended = self.ended.lock().unwrap();
        ended.retain(|_, expiry| *expiry >= clock::now().as_second());
        ended.extend(closed.clone());
        (
            CookieJar::new().add(self.cookie("", String::new()).removal()),
            closed,
        )
    }

    pub fn read(&self, headers: &HeaderMap) -> Option<Credential> {
        let (digest, _, credential) = self.unseal(headers)?;
        (!self.ended.lock().unwrap().contains_key(&digest)).then_some(credential)
    }

    fn unseal(&self, headers: &HeaderMap) -> Option<(String, i64, Credential)> {
        let opened = PrivateCookieJar::from_headers(headers, self.key.clone()).get(&self.name)?;
        let (head, token) = opened.value().split_once(':')?;
        let expiry = head
            .split('.')
            .next()?
            .parse()
            .ok()
            .filter(|it| *it > clock::now().as_second())?;
        let credential = if token.is_empty() {
            Credential::Own
        } else {
            Credential::SignedIn(token.into())
        };
        Some((
            hex::encode(Sha256::digest(opened.value())),
            expiry,
            credential,
        ))
    }

    /// What a browser holds while it is away at its identity provider.
    pub fn hold(&self, state: &str, pending: &impl Serialize) -> PrivateCookieJar {
        let sealed = serde_json::to_string(pending).expect("its keys are text");
        PrivateCookieJar::new(self.key.clone()).add(
            self.cookie(&away_suffix(state), sealed)
                .max_age(AWAY_LIFETIME),
        )
    }

    /// With the removal of its cookie.
    pub fn take_back<T: DeserializeOwned>(
        &self,
        state: &str,
        headers: &HeaderMap,
    ) -> (CookieJar, Option<T>) {
        let suffix = away_suffix(state);
        let held = PrivateCookieJar::from_headers(headers, self.key.clone())
            .get(&format!("{}{suffix}", self.name));
        let removal = CookieJar::new().add(self.cookie(&suffix, String::new()).removal());
        (
            removal,
            held.and_then(|it| serde_json::from_str(it.value()).ok()),
        )
    }

    fn cookie(&self, suffix: &str, value: String) -> CookieBuilder<'static> {
        Cookie::build((format!("{}{suffix}", self.name), value))
            .path(self.path.clone())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.secure)
    }
}

/// Each sign-in has its own cookie, so that two tabs can be away at once.
fn away_suffix(state: &str) -> String {
    format!("_away_{}", hex::encode(&Sha256::digest(state)[..8]))
}
