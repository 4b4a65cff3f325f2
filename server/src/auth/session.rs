//! A browser's sign-in is a sealed cookie. The server stores no token, and other programs on the same host,
//! which browsers also send the cookie to, cannot read it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use cookie::{Cookie, CookieBuilder, CookieJar, Key, SameSite};
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::Credential;

const LIFETIME_SECONDS: i64 = 12 * 3_600;
/// A service prints its link into a log, which others may read later.
const LINK_LIFETIME: Duration = Duration::from_secs(600);

pub struct Sessions {
    key: Key,
    /// Cookies are not separated by port, so it has the port in it.
    name: String,
    path: String,
    secure: bool,
    link_code: Mutex<Option<(String, Instant)>>,
}

impl Sessions {
    pub fn new(key: Key, port: u16, base_path: &str, secure: bool) -> Self {
        let path = if base_path.is_empty() { "/" } else { base_path }.into();
        Self { key, name: format!("csiwatch_session_{port}"), path, secure, link_code: Mutex::default() }
    }

    /// A code that signs in once, as csiwatch's own token.
    pub fn issue_link(&self) -> String {
        let code = uuid::Uuid::new_v4().simple().to_string();
        self.link_code.lock().unwrap().insert((code, Instant::now())).0.clone()
    }

    pub fn redeem_link(&self, code: &str) -> Option<Credential> {
        let (_, issued_at) = self.link_code.lock().unwrap().take_if(|(issued, _)| issued == code)?;
        (issued_at.elapsed() < LINK_LIFETIME).then_some(Credential::Own)
    }

    /// A `Set-Cookie` header.
    pub fn open(&self, credential: &Credential) -> String {
        let token = match credential {
            Credential::Token(secret) => secret.expose_secret(),
            Credential::Own => "",
        };
        let mut jar = CookieJar::new();
        jar.private_mut(&self.key)
            .add(self.cookie(format!("{}:{token}", Timestamp::now().as_second() + LIFETIME_SECONDS)));
        jar.delta().map(Cookie::to_string).collect()
    }

    pub fn close(&self) -> String {
        self.cookie(String::new()).removal().to_string()
    }

    pub fn read<'a>(&self, mut cookies: impl Iterator<Item = Cookie<'a>>) -> Option<Credential> {
        let sealed = cookies.find(|cookie| cookie.name() == self.name)?.into_owned();
        let opened = CookieJar::new().private(&self.key).decrypt(sealed)?;
        let (expiry, token) = opened.value().split_once(':')?;
        let credential = if token.is_empty() { Credential::Own } else { Credential::Token(token.into()) };
        (expiry.parse::<i64>().ok()? > Timestamp::now().as_second()).then_some(credential)
    }

    fn cookie(&self, value: String) -> CookieBuilder<'static> {
        Cookie::build((self.name.clone(), value))
            .path(self.path.clone())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.secure)
    }
}
