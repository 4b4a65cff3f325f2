use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::Context;
use regex_lite::Regex;
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use crate::small_file;

#[derive(Clone)]
pub enum Token {
    None,
    Fixed(HeaderValue),
    /// With the last token that it held.
    File(PathBuf, Arc<Mutex<HeaderValue>>),
}

fn header(token: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::from_str(token.trim_start_matches('\u{feff}').trim())
        .ok()
        .filter(|it| !it.is_empty())?;
    header.set_sensitive(true);
    Some(header)
}

impl Token {
    pub fn new(secret: &SecretString) -> Option<Self> {
        header(secret.expose_secret()).map(Self::Fixed)
    }

    pub fn file(path: &Path) -> anyhow::Result<Self> {
        let token = header(&small_file::read(path, "the token file")?).with_context(|| {
            format!(
                "the token file {} must hold one line: the token",
                path.display()
            )
        })?;
        Ok(Self::File(path.into(), Arc::new(token.into())))
    }

    /// Whether it is neither an ID nor a JWT. Nomad answers such a token with an error of its own.
    pub(super) fn is_misspelt(&self) -> bool {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|eyJ[\w-]+\.[\w-]+\.[\w-]+)$")
                .expect("a valid pattern")
        });
        self.current()
            .is_some_and(|it| !it.to_str().is_ok_and(|it| FORM.is_match(it)))
    }

    pub fn current(&self) -> Option<HeaderValue> {
        match self {
            Self::None => None,
            Self::Fixed(token) => Some(token.clone()),
            Self::File(path, last) => {
                let mut last = last.lock().unwrap();
                // While the file is being rewritten it is missing or empty, and the last token serves.
                if let Some(token) = small_file::read(path, "the token file")
                    .ok()
                    .as_deref()
                    .and_then(header)
                {
                    *last = token;
                }
                Some(last.clone())
            }
        }
    }
}
