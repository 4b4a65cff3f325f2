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
use futures::future::{BoxFuture, FutureExt, Shared};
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

#[derive(Clone, Debug, thiserror::Error)]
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

type Recheck = Shared<BoxFuture<'static, Result<Actor, Denied>>>;

pub struct Auth {
    nomad: Client,
    pub sessions: Sessions,
    pub oidc: Oidc,
    pub write_rights: WriteRights,
    /// The grants, and the checks of them that are under way, by their token's secret.
    grants: Mutex<HashMap<String, Grant>>,
    rechecks: Mutex<HashMap<String, Recheck>>,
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
            rechecks: Mutex::default(),
            throttle: Throttle::default(),
        })
    }

    /// Signs in by the start-up link. The session keeps the token that csiwatch has now, so that it
    /// does not gain the rights of a later one.
    pub fn redeem_link(&self, code: &str) -> Option<Credential> {
        if !self.sessions.redeem_link(code) {
            return None;
        }
        self.nomad.token().map(Credential::SignedIn)
    }

    /// Finds out whose credential that is, and which of the `resources` they may read.
    /// `is_view_frozen` says that the report is stale, so that the dashboard shows nothing new.
    pub async fn authenticate(
        self: &Arc<Self>,
        credential: &Credential,
        peer: IpAddr,
        resources: Resources,
        is_view_frozen: bool,
    ) -> Result<Actor, Denied> {
        let token = credential.secret().expose_secret();
        let earlier = self.grants.lock().unwrap().get(token).cloned();
        let Some(grant) = earlier else {
            let attempt = Attempt {
                peer,
                token,
                may_be_guess: matches!(credential, Credential::Token(_)),
            };
            // The permit is held until a refusal has been counted.
            let _permit = self.throttle.acquire(attempt).await?;
            return self.check(attempt, resources, None).await;
        };
        if grant.is_fresh_for(&resources) {
            return Ok(grant.actor);
        }

        let recheck = self.recheck(token, peer, resources.clone(), &grant);
        if !is_view_frozen && grant.checked_at.elapsed() >= OUTAGE_GRACE {
            return recheck.await;
        }
        match timeout(RECHECK_TIMEOUT, recheck).await {
            // In an outage a viewer keeps the rights that they had. The grant runs out with the
            // grace, unless the view is frozen and so shows nothing new.
            Err(_) | Ok(Err(Denied::Unverified(_))) => {
                if is_view_frozen && let Some(kept) = self.grants.lock().unwrap().get_mut(token) {
                    kept.resources = resources;
                    kept.checked_at = Instant::now();
                }
                Ok(grant.actor)
            }
            Ok(answer) => answer,
        }
    }

    /// Checks a known token again, or joins the check that is under way. The check goes on when
    /// its requests have stopped waiting, so that even a slow one renews the grant.
    fn recheck(
        self: &Arc<Self>,
        token: &str,
        peer: IpAddr,
        resources: Resources,
        grant: &Grant,
    ) -> Recheck {
        let mut rechecks = self.rechecks.lock().unwrap();
        if let Some(under_way) = rechecks.get(token) {
            return under_way.clone();
        }
        let (auth, own_token) = (self.clone(), token.to_owned());
        let accessor = grant.actor.accessor.clone();
        let check = async move {
            let attempt = Attempt {
                peer,
                token: &own_token,
                may_be_guess: false,
            };
            let answer = auth.check(attempt, resources, accessor).await;
            auth.rechecks.lock().unwrap().remove(&own_token);
            answer
        };
        let recheck = check.boxed().shared();
        rechecks.insert(token.to_owned(), recheck.clone());
        tokio::spawn(recheck.clone());
        recheck
    }

    /// Asks Nomad about a token, and keeps its grant or drops it. `accessor` is that of its earlier
    /// grant.
    async fn check(
        &self,
        attempt: Attempt<'_>,
        resources: Resources,
        accessor: Option<String>,
    ) -> Result<Actor, Denied> {
        // A workload identity has no accessor. It gets a made-up one, which must stay the same from
        // check to check so that it still owns its plans.
        let stand_in_accessor = accessor.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let actor = self
            .ask_nomad(attempt.token, &resources, stand_in_accessor)
            .await?;

        let mut grants = self.grants.lock().unwrap();
        grants.retain(|token, grant| {
            token != attempt.token && grant.checked_at.elapsed() < FORGET_AFTER
        });
        let Some(actor) = actor else {
            self.throttle.count_failure(attempt);
            return Err(Denied::BadToken);
        };
        let grant = Grant {
            actor: actor.clone(),
            resources,
            checked_at: Instant::now(),
        };
        grants.insert(attempt.token.to_owned(), grant);
        Ok(actor)
    }

    /// Asks Nomad whose token that is and what it may read. Returns `None` if it is worth
    /// nothing.
    async fn ask_nomad(
        &self,
        token: &str,
        resources: &Resources,
        stand_in_accessor: String,
    ) -> Result<Option<Actor>, nomad::Error> {
        // A token that is not fit for an HTTP header is none of Nomad's.
        let Some(token) = Token::new(&token.into()) else {
            return Ok(None);
        };
        let nomad = self.nomad.with_token(token);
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
}
