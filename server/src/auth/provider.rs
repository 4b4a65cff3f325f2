//! Signing in through one of Nomad's OIDC auth methods. Nomad talks to the provider, and gives an ordinary token.

use std::time::{Duration, Instant};

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::Url;

use crate::nomad::{self, Client, Login, Token};

const METHODS_LAST: Duration = Duration::from_secs(10);

pub struct Providers {
    /// With no token, because these calls are a stranger's.
    nomad: Client,
    methods: Mutex<Option<(Instant, Vec<String>)>>,
}

/// A sign-in that waits for the provider's answer.
#[derive(Serialize, Deserialize)]
pub struct Away {
    login: Login,
    /// Only the browser that began a sign-in may end it, or a link could sign someone in as another.
    pub state: String,
    pub next: String,
}

/// What the provider sends the browser back with.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub state: String,
    code: String,
    iss: String,
    error: Option<String>,
    error_description: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("That answer is not for a sign-in that this browser began. Sign in again.")]
    WrongState,
    #[error("Your identity provider refused the sign-in: {0}.")]
    Refused(String),
    #[error("The sign-in took too long: Nomad waits a minute at most. Sign in again.")]
    TooLate,
    #[error(
        "You are known to the provider, but no binding rule of the auth method gives you a role or a policy."
    )]
    Unbound,
    #[error(
        "Add {0} to the AllowedRedirectURIs of the auth method, and to its client at the provider."
    )]
    NotAllowed(String),
    #[error("The sign-in failed: {0}.")]
    Nomad(nomad::Error),
}

impl Providers {
    pub fn new(nomad: &Client) -> Self {
        Self {
            nomad: nomad.with_token(Token::None),
            methods: Mutex::default(),
        }
    }

    /// Their names. Where Nomad cannot say, they are those that it gave last.
    pub async fn methods(&self) -> Vec<String> {
        let mut known = self.methods.lock().await;
        if known
            .as_ref()
            .is_none_or(|(at, _)| at.elapsed() > METHODS_LAST)
        {
            let listed = self
                .nomad
                .oidc_methods()
                .await
                .ok()
                .or_else(|| Some(known.take()?.1));
            *known = Some((Instant::now(), listed.unwrap_or_default()));
        }
        known.iter().flat_map(|(_, names)| names.clone()).collect()
    }

    /// Returns where to send the browser.
    pub async fn begin(
        &self,
        method: String,
        redirect_uri: String,
        next: String,
    ) -> Result<(Url, Away), Failure> {
        let login = Login {
            method,
            redirect_uri,
            nonce: uuid::Uuid::new_v4().simple().to_string(),
        };
        let url = self
            .nomad
            .oidc_url(&login)
            .await
            .map_err(|error| explain(error, &login))?;
        let state = url
            .query_pairs()
            .find(|(name, _)| name == "state")
            .map(|(_, state)| state.into_owned());
        Ok((
            url,
            Away {
                login,
                state: state.unwrap_or_default(),
                next,
            },
        ))
    }

    pub async fn complete(
        &self,
        away: Option<&Away>,
        answer: Answer,
    ) -> Result<SecretString, Failure> {
        let Answer {
            state,
            code,
            iss,
            error,
            error_description,
        } = answer;
        let login = &away
            .filter(|it| !state.is_empty() && it.state == state)
            .ok_or(Failure::WrongState)?
            .login;
        if let Some(error) = error {
            return Err(Failure::Refused(
                error_description
                    .unwrap_or(error)
                    .trim_end_matches('.')
                    .into(),
            ));
        }
        self.nomad
            .oidc_token(login, &state, &code, &iss)
            .await
            .map_err(|error| explain(error, login))
    }
}

fn explain(error: nomad::Error, login: &Login) -> Failure {
    match error.to_string() {
        words if words.contains("no OIDC request found") => Failure::TooLate,
        words if words.contains("no role or policy bindings matched") => Failure::Unbound,
        words if words.contains("unauthorized redirect_uri") => {
            Failure::NotAllowed(login.redirect_uri.clone())
        }
        _ => Failure::Nomad(error),
    }
}
