//! With ACLs on, a viewer is their Nomad token. They see what it may read, and act with it.

mod provider;
mod rights;
mod session;
mod throttle;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use domain::Access;
pub use provider::{Answer, Providers};
pub use rights::Sights;
use rights::WriteRights;
use secrecy::ExposeSecret;
pub use session::{Credential, Sessions};
use throttle::{Attempt, Stopped, Throttle};
use tokio::time::timeout;

use crate::actions::Actor;
use crate::nomad::{self, Client, Identity, Token};

/// An open page is drawn again every 20 seconds, so a revoked token loses it within a minute.
const RECHECK: Duration = Duration::from_secs(25);
/// While Nomad cannot be asked, a grant holds for this long, by when the view has frozen if Nomad is still away.
const BRIDGE: Duration = Duration::from_secs(75);
const BRIEFLY: Duration = Duration::from_secs(2);
const FORGET: Duration = Duration::from_secs(3_600);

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

#[derive(Clone)]
struct Grant {
    actor: Actor,
    probed: Sights,
    checked_at: Instant,
}

pub struct Auth {
    nomad: Client,
    pub sessions: Sessions,
    pub providers: Providers,
    pub write_rights: WriteRights,
    /// By token, and `None` for csiwatch's own.
    grants: Mutex<HashMap<Option<String>, Grant>>,
    throttle: Throttle,
}

impl Auth {
    pub fn new(nomad: Client, sessions: Sessions) -> Arc<Self> {
        Arc::new(Self {
            providers: Providers::new(&nomad),
            nomad,
            sessions,
            write_rights: WriteRights::default(),
            grants: Mutex::default(),
            throttle: Throttle::default(),
        })
    }

    /// While `frozen`, the view has stopped changing.
    pub async fn admit(
        &self,
        credential: &Credential,
        peer: IpAddr,
        sights: Sights,
        frozen: bool,
    ) -> Result<Actor, Denied> {
        let (key, nomad) = match credential {
            Credential::Own => (None, Some(self.nomad.clone())),
            Credential::Token(secret) | Credential::SignedIn(secret) => (
                Some(secret.expose_secret().to_owned()),
                Token::new(secret).map(|it| self.nomad.with_token(it)),
            ),
        };
        let known = self.grants.lock().unwrap().get(&key).cloned();
        let may_be_guess = matches!(credential, Credential::Token(_)) && known.is_none();
        let attempt = Attempt {
            peer,
            token: key.as_deref().unwrap_or_default(),
            may_be_guess,
        };
        let _turn = match &known {
            Some(grant) if grant.checked_at.elapsed() < RECHECK && grant.probed.covers(&sights) => {
                return Ok(grant.actor.clone());
            }
            Some(_) => None,
            None => Some(self.throttle.turn(attempt).await.map_err(|why| match why {
                Stopped::JustRefused => Denied::BadToken,
                Stopped::TooManyGuesses => Denied::Throttled,
            })?),
        };
        let accessor = known
            .as_ref()
            .and_then(|grant| grant.actor.accessor.clone());
        let nameless = accessor.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let asked = match (
            nomad,
            known.filter(|grant| frozen || grant.checked_at.elapsed() < BRIDGE),
        ) {
            (None, _) => None,
            (Some(nomad), None) => ask(nomad, &sights, nameless).await?,
            // In an outage a viewer keeps the view that they already had, unless Nomad says otherwise.
            (Some(nomad), Some(earlier)) => {
                match timeout(BRIEFLY, ask(nomad, &sights, nameless)).await {
                    Ok(Ok(answer)) => answer,
                    _ if frozen => Some(earlier.actor),
                    _ => return Ok(earlier.actor),
                }
            }
        };
        let mut grants = self.grants.lock().unwrap();
        grants.retain(|other, grant| *other != key && grant.checked_at.elapsed() < FORGET);
        let actor = asked
            .ok_or(Denied::BadToken)
            .inspect_err(|_| self.throttle.count_failure(attempt))?;
        grants.insert(
            key,
            Grant {
                actor: actor.clone(),
                probed: sights,
                checked_at: Instant::now(),
            },
        );
        Ok(actor)
    }
}

/// `None` when the token is worth nothing. `nameless` stands in for the accessor of a workload identity.
async fn ask(
    nomad: Client,
    sights: &Sights,
    nameless: String,
) -> Result<Option<Actor>, nomad::Error> {
    let identity = nomad.identity().await?;
    let access = match identity {
        // Tokens are asked about only while ACLs seem to be on. If they are off after all, Nomad takes any.
        Identity::Invalid | Identity::AclsOff => return Ok(None),
        Identity::Token {
            is_management: true,
            ..
        } => Access::Everything,
        _ => Access::Only(sights.probe(&nomad).await?),
    };
    let (name, accessor) = match identity {
        Identity::Token { name, accessor, .. } => {
            (format!("token {name:?} (accessor {accessor})"), accessor)
        }
        _ if access == Access::nothing() => return Ok(None),
        _ => ("a workload identity".into(), nameless),
    };
    Ok(Some(Actor {
        name,
        accessor: Some(accessor),
        nomad: Some(nomad),
        access,
    }))
}
