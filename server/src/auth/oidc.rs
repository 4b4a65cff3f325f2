//! Signs in through one of Nomad's OIDC auth methods. Nomad talks to the identity provider, and
//! issues an ordinary ACL token.

use std::time::{Duration, Instant};

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::Url;

use crate::nomad::{self, Client, Login, Token};

const METHODS_TTL: Duration = Duration::from_secs(10);

pub struct Oidc {
    /// A client with no token, because these calls are made for someone who has not signed in.
    nomad: Client,
    /// The names of the auth methods, and when Nomad was last asked for them.
    methods: Mutex<Option<(Instant, Vec<String>)>>,
}

/// A sign-in that waits for the identity provider to send the browser back.
#[derive(Serialize, Deserialize)]
pub struct PendingSignIn {
    login: Login,
    /// The callback must have the same value. Only the browser that began a sign-in may complete
    /// it, or a link could sign its reader in as someone else.
    pub state: String,
    /// The route to go to afterwards.
    pub next: String,
}

/// The query string with which the identity provider sends the browser back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Callback {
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

impl Oidc {
    pub fn new(nomad: &Client) -> Self {
        Self {
            nomad: nomad.with_token(Token::None),
            methods: Mutex::default(),
        }
    }

    /// The names of Nomad's OIDC auth methods. If Nomad does not answer, they are the names that it
    /// gave last.
    pub async fn methods(&self) -> Vec<String> {
        let mut cache = self.methods.lock().await;
        let last_names = match &*cache {
            Some((asked_at, names)) if asked_at.elapsed() <= METHODS_TTL => return names.clone(),
            Some((_, names)) => names.clone(),
            None => Vec::new(),
        };
        let names = self.nomad.oidc_methods().await.unwrap_or(last_names);
        *cache = Some((Instant::now(), names.clone()));
        names
    }

    /// Returns the identity provider's URL to send the browser to, and what the browser must keep
    /// until it comes back.
    pub async fn begin(
        &self,
        method: String,
        redirect_uri: String,
        next: String,
    ) -> Result<(Url, PendingSignIn), Failure> {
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
            .map(|(_, state)| state.into_owned())
            .unwrap_or_default();
        Ok((url, PendingSignIn { login, state, next }))
    }

    /// Exchanges the identity provider's code for a Nomad token.
    pub async fn complete(
        &self,
        pending: Option<&PendingSignIn>,
        callback: Callback,
    ) -> Result<SecretString, Failure> {
        let Callback {
            state,
            code,
            iss,
            error,
            error_description,
        } = callback;
        let login = match pending {
            Some(pending) if !state.is_empty() && pending.state == state => &pending.login,
            _ => return Err(Failure::WrongState),
        };
        if let Some(error) = error {
            let reason = error_description.unwrap_or(error);
            return Err(Failure::Refused(reason.trim_end_matches('.').into()));
        }
        self.nomad
            .oidc_token(login, &state, &code, &iss)
            .await
            .map_err(|error| explain(error, login))
    }
}

/// Recognizes, by their text, those of Nomad's errors for which there is better advice.
fn explain(error: nomad::Error, login: &Login) -> Failure {
    let text = error.to_string();
    if text.contains("no OIDC request found") {
        Failure::TooLate
    } else if text.contains("no role or policy bindings matched") {
        Failure::Unbound
    } else if text.contains("unauthorized redirect_uri") {
        Failure::NotAllowed(login.redirect_uri.clone())
    } else {
        Failure::Nomad(error)
    }
}
