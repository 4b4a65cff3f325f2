//! Authentication. With ACLs on, a viewer is their Nomad token: they see what the token may read,
//! and they act with it.

mod oidc;
mod rights;
mod session;
mod throttle;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use domain::Access;
pub use oidc::{Callback, Oidc};
pub use rights::Resources;
use rights::WriteRights;
use secrecy::ExposeSecret;
pub use session::{Credential, Sessions};
use throttle::{Attempt, Throttle, Throttled};
use tokio::time::timeout;

use crate::actions::Actor;
use crate::nomad::{self, Client, Identity, Token};

/// How long a grant is used before Nomad is asked about its token again. An open page is redrawn
/// every 20 seconds, so a revoked token loses the page within a minute.
const RECHECK_AFTER: Duration = Duration::from_secs(25);
/// While Nomad does not answer, a grant holds for this long. If Nomad is still away by then, the
/// view has frozen.
const OUTAGE_GRACE: Duration = Duration::from_secs(75);
/// How long a viewer who has a grant to fall back on waits for Nomad.
const RECHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// A grant that has not been checked for this long is dropped.
const FORGET_AFTER: Duration = Duration::from_secs(3_600);

#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error(
        "This cluster has ACLs, so csiwatch needs to know who you are. Scripts send a Nomad token as X-Nomad-Token."
    )]
    NoToken,
    #[error(
        "Nomad does not accept that token. It may be mistyped, have expired, or have been revoked."
    )]
    BadToken,
    #[error("Too many tokens from this address were refused. Try again in a minute.")]
    Throttled,
    #[error("Nomad cannot be asked about the token: {0}.")]
    Unverified(#[from] nomad::Error),
}

impl From<Throttled> for Denied {
    fn from(throttled: Throttled) -> Self {
        match throttled {
            Throttled::JustRefused => Self::BadToken,
            Throttled::TooManyGuesses => Self::Throttled,
        }
    }
}

/// What Nomad last said about a token.
#[derive(Clone)]
struct Grant {
    actor: Actor,
    /// The resources that the token's rights were checked for.
    resources: Resources,
    checked_at: Instant,
}

impl Grant {
    fn is_fresh_for(&self, resources: &Resources) -> bool {
        self.checked_at.elapsed() < RECHECK_AFTER && self.resources.covers(resources)
    }
}

pub struct Auth {
    nomad: Client,
    pub sessions: Sessions,
    pub oidc: Oidc,
    pub write_rights: WriteRights,
    /// The grants by their token's secret. The key of csiwatch's own token is `None`.
    grants: Mutex<HashMap<Option<String>, Grant>>,
    throttle: Throttle,
}

impl Auth {
    pub fn new(nomad: Client, sessions: Sessions) -> Arc<Self> {
        Arc::new(Self {
            oidc: Oidc::new(&nomad),
            nomad,
            sessions,
            write_rights: WriteRights::default(),
            grants: Mutex::default(),
            throttle: Throttle::default(),
        })
    }

    /// Finds out whose credential that is, and which of the `resources` they may read.
    /// `is_view_frozen` says that the report is stale, so that the dashboard shows nothing new.
    pub async fn authenticate(
        &self,
        credential: &Credential,
        peer: IpAddr,
        resources: Resources,
        is_view_frozen: bool,
    ) -> Result<Actor, Denied> {
        let key = credential
            .secret()
            .map(|secret| secret.expose_secret().to_owned());
        let earlier = self.grants.lock().unwrap().get(&key).cloned();
        if let Some(grant) = &earlier
            && grant.is_fresh_for(&resources)
        {
            return Ok(grant.actor.clone());
        }
        let attempt = Attempt {
            peer,
            token: key.as_deref().unwrap_or_default(),
            may_be_guess: matches!(credential, Credential::Token(_)) && earlier.is_none(),
        };
        // The permit is held until a refusal has been counted.
        let _permit = match earlier {
            Some(_) => None,
            None => Some(self.throttle.acquire(attempt).await?),
        };

        // A workload identity has no accessor. It gets a made-up one, which must stay the same from
        // check to check so that it still owns its plans.
        let stand_in_accessor = earlier
            .as_ref()
            .and_then(|grant| grant.actor.accessor.clone())
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let check = self.ask_nomad(credential, &resources, stand_in_accessor);
        let actor = match earlier {
            // In an outage a viewer keeps the rights that they had, unless Nomad says otherwise.
            Some(grant) if is_view_frozen || grant.checked_at.elapsed() < OUTAGE_GRACE => {
                match timeout(RECHECK_TIMEOUT, check).await {
                    Ok(Ok(answer)) => answer,
                    // A frozen view shows nothing new, so the grant is renewed as it is.
                    _ if is_view_frozen => Some(grant.actor),
                    // The grant is not renewed, so it runs out with the grace.
                    _ => return Ok(grant.actor),
                }
            }
            _ => check.await?,
        };

        let mut grants = self.grants.lock().unwrap();
        grants.retain(|other, grant| *other != key && grant.checked_at.elapsed() < FORGET_AFTER);
        let Some(actor) = actor else {
            self.throttle.count_failure(attempt);
            return Err(Denied::BadToken);
        };
        let grant = Grant {
            actor: actor.clone(),
            resources,
            checked_at: Instant::now(),
        };
        grants.insert(key, grant);
        Ok(actor)
    }

    /// Asks Nomad whose credential that is and what it may read. Returns `None` if it is worth
    /// nothing.
    async fn ask_nomad(
        &self,
        credential: &Credential,
        resources: &Resources,
        stand_in_accessor: String,
    ) -> Result<Option<Actor>, nomad::Error> {
        let Some(nomad) = self.client_for(credential) else {
            return Ok(None);
        };
        let identity = nomad.identity().await?;
        let access = match identity {
            // csiwatch checks tokens only while it believes that ACLs are on. If they are off after
            // all, Nomad accepts any token, so its answer proves nothing.
            Identity::Invalid | Identity::AclsOff => return Ok(None),
            Identity::Token {
                is_management: true,
                ..
            } => Access::Everything,
            _ => Access::Only(resources.read_rights_of(&nomad).await?),
        };
        let (name, accessor) = match identity {
            Identity::Token { name, accessor, .. } => {
                (format!("token {name:?} (accessor {accessor})"), accessor)
            }
            _ if access == Access::nothing() => return Ok(None),
            _ => ("a workload identity".into(), stand_in_accessor),
        };
        Ok(Some(Actor {
            name,
            accessor: Some(accessor),
            nomad: Some(nomad),
            access,
        }))
    }

    /// A client that sends the credential. `None` if the token is not fit for an HTTP header.
    fn client_for(&self, credential: &Credential) -> Option<Client> {
        match credential.secret() {
            Some(secret) => Some(self.nomad.with_token(Token::new(secret)?)),
            None => Some(self.nomad.clone()),
        }
    }
}
