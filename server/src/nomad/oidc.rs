//! Nomad's calls for signing in through an identity provider. It has them from 1.5.

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::client::Client;
use super::error::Error;

/// What both calls of one sign-in must agree on.
#[derive(Serialize, Deserialize)]
pub struct Login {
    #[serde(rename = "AuthMethodName")]
    pub method: String,
    #[serde(rename = "RedirectURI")]
    pub redirect_uri: String,
    #[serde(rename = "ClientNonce")]
    pub nonce: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AuthMethod {
    name: String,
    r#type: String,
    default: bool,
}

#[derive(Deserialize)]
struct AuthUrl {
    #[serde(rename = "AuthURL")]
    url: String,
}

#[derive(Deserialize)]
struct IssuedToken {
    #[serde(rename = "SecretID")]
    secret: SecretString,
}

impl Client {
    /// The names of the OIDC auth methods, with the default one first.
    pub async fn oidc_methods(&self) -> Result<Vec<String>, Error> {
        let mut all = match self
            .detail::<Option<Vec<AuthMethod>>>("/v1/acl/auth-methods")
            .await
        {
            // Before 1.5 there is no such route.
            Err(Error::Refused { status: 404, .. }) => Vec::new(),
            listed => listed?.flatten().unwrap_or_default(),
        };
        all.sort_by_key(|it| !it.default);
        Ok(all
            .into_iter()
            .filter(|it| it.r#type == "OIDC")
            .map(|it| it.name)
            .collect())
    }

    /// The identity provider's URL at which the browser signs in.
    pub async fn oidc_url(&self, login: &Login) -> Result<Url, Error> {
        let AuthUrl { url } = self
            .post_sign_in("/v1/acl/oidc/auth-url", &json!(login))
            .await?;
        url.parse()
            .map_err(|_| Error::Garbled("it has no URL to sign in at".into()))
    }

    /// Completes a sign-in with what the identity provider sent back, and returns the new ACL
    /// token.
    pub async fn oidc_token(
        &self,
        login: &Login,
        state: &str,
        code: &str,
        issuer: &str,
    ) -> Result<SecretString, Error> {
        let mut body = json!(login);
        body["State"] = state.into();
        body["Code"] = code.into();
        body["Iss"] = issuer.into();
        let IssuedToken { secret } = self
            .post_sign_in("/v1/acl/oidc/complete-auth", &body)
            .await?;
        Ok(secret)
    }
}
