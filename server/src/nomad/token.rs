//! The ACL token that is sent to Nomad: a fixed one, or one from a file that can be rotated.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::Context;
use regex_lite::Regex;
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use tokio::task::spawn_blocking;

use crate::small_file;

#[derive(Clone)]
pub enum Token {
    None,
    Fixed(HeaderValue),
    /// The file, and the token that it held when it was last read.
    File(PathBuf, Arc<Mutex<HeaderValue>>),
}

fn header_value(token: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::from_str(token.trim_start_matches('\u{feff}').trim())
        .ok()
        .filter(|it| !it.is_empty())?;
    header.set_sensitive(true);
    Some(header)
}

impl Token {
    pub fn new(secret: &SecretString) -> Option<Self> {
        header_value(secret.expose_secret()).map(Self::Fixed)
    }

    pub fn file(path: &Path) -> anyhow::Result<Self> {
        let token =
            header_value(&small_file::read(path, "the token file")?).with_context(|| {
                format!(
                    "the token file {} must hold one line: the token",
                    path.display()
                )
            })?;
        Ok(Self::File(path.into(), Arc::new(token.into())))
    }

    /// Whether the token is neither a UUID nor a JWT. Nomad answers such a token with a 500 or as
    /// if there were no token, and not with a 403.
    pub(super) fn is_malformed(&self) -> bool {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|eyJ[\w-]+\.[\w-]+\.[\w-]+)$")
                .expect("a valid pattern")
        });
        self.current()
            .is_some_and(|it| !it.to_str().is_ok_and(|it| FORM.is_match(it)))
    }

    /// The token as it was last read. This does no I/O.
    pub fn current(&self) -> Option<HeaderValue> {
        match self {
            Self::None => None,
            Self::Fixed(token) => Some(token.clone()),
            Self::File(_, last) => Some(last.lock().unwrap().clone()),
        }
    }

    /// The token to send with a request. A token file is read again, on the blocking pool, so that
    /// the first request after a rotation already has the new token.
    pub async fn reload(&self) -> Option<HeaderValue> {
        let Self::File(path, last) = self else {
            return self.current();
        };
        let path = path.clone();
        let read = spawn_blocking(move || small_file::read(&path, "the token file")).await;
        // While the file is being rewritten it is missing or empty, and the last token serves.
        if let Ok(Ok(text)) = read
            && let Some(token) = header_value(&text)
        {
            *last.lock().unwrap() = token.clone();
            return Some(token);
        }
        self.current()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn a_rotated_token_is_used_at_once_and_the_last_one_while_the_file_is_rewritten() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("token");
        fs::write(&path, "first\n").unwrap();
        let token = Token::file(&path).unwrap();

        fs::write(&path, "second\n").unwrap();
        assert_eq!(token.current().unwrap(), "first");
        assert_eq!(token.reload().await.unwrap(), "second");

        fs::write(&path, "").unwrap();
        assert_eq!(token.reload().await.unwrap(), "second");
        fs::remove_file(&path).unwrap();
        assert_eq!(token.reload().await.unwrap(), "second");
    }
}
