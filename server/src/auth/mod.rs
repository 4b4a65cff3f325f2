//! With ACLs on, a viewer is their Nomad token. They see what it may read, and act with it.

mod session;
mod throttle;

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use domain::{Access, Kind, Rights};
use secrecy::{ExposeSecret, SecretString};
pub use session::Sessions;
use throttle::Throttle;
use tokio::time::timeout;

use crate::actions::Actor;
use crate::nomad::{self, Client, Identity, Token};

/// An open page is drawn again every 20 seconds, so a revoked token loses it within a minute.
const RECHECK: Duration = Duration::from_secs(25);
const BRIEFLY: Duration = Duration::from_secs(2);
const FORGET: Duration = Duration::from_secs(3_600);

#[derive(Clone)]
pub enum Credential {
    Token(SecretString),
    /// The token that csiwatch itself watches with, through the link that it printed.
    Own,
}

#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("This cluster has ACLs, so csiwatch needs a Nomad token. Scripts send it as X-Nomad-Token.")]
    NoToken,
    #[error("Nomad does not accept that token. It may have expired or been revoked.")]
    BadToken,
    #[error("Too many tokens from this address were refused. Try again in a minute.")]
    Throttled,
    #[error("Nomad cannot be asked about the token: {0}.")]
    Unverified(#[from] nomad::Error),
}

#[derive(Clone)]
struct Grant {
    actor: Actor,
    probed: BTreeSet<String>,
    checked_at: Instant,
}

pub struct Auth {
    nomad: Client,
    pub sessions: Sessions,
    /// By token, and `None` for csiwatch's own.
    grants: Mutex<HashMap<Option<String>, Grant>>,
    throttle: Throttle,
}

impl Auth {
    pub fn new(nomad: Client, sessions: Sessions) -> Arc<Self> {
        Arc::new(Self { nomad, sessions, grants: Mutex::default(), throttle: Throttle::default() })
    }

    /// `namespaces` are those in which there is anything to see. While `frozen`, the view has stopped changing.
    pub async fn admit(
        &self,
        credential: &Credential,
        peer: IpAddr,
        namespaces: BTreeSet<String>,
        frozen: bool,
    ) -> Result<Actor, Denied> {
        let (key, nomad) = match credential {
            Credential::Own => (None, Some(self.nomad.clone())),
            Credential::Token(secret) => {
                (Some(secret.expose_secret().to_owned()), Token::new(secret).map(|it| self.nomad.with_token(it)))
            }
        };
        let known = self.grants.lock().unwrap().get(&key).cloned();
        let _turn = match &known {
            Some(grant) if grant.checked_at.elapsed() < RECHECK && grant.probed.is_superset(&namespaces) => {
                return Ok(grant.actor.clone());
            }
            Some(_) => None,
            None => Some(self.throttle.turn(peer).await.ok_or(Denied::Throttled)?),
        };
        let earlier = known.map(|grant| grant.actor);
        let nameless =
            earlier.as_ref().and_then(|it| it.accessor.clone()).unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let asked = match (nomad, earlier.filter(|_| frozen)) {
            (None, _) => None,
            (Some(nomad), None) => ask(nomad, &namespaces, nameless).await?,
            // In an outage a viewer keeps the view that they already had, unless Nomad says otherwise.
            (Some(nomad), earlier) => {
                timeout(BRIEFLY, ask(nomad, &namespaces, nameless)).await.ok().and_then(Result::ok).unwrap_or(earlier)
            }
        };
        let mut grants = self.grants.lock().unwrap();
        grants.retain(|other, grant| *other != key && grant.checked_at.elapsed() < FORGET);
        let actor = asked.ok_or(Denied::BadToken).inspect_err(|_| self.throttle.count_failure(peer))?;
        grants.insert(key, Grant { actor: actor.clone(), probed: namespaces, checked_at: Instant::now() });
        Ok(actor)
    }
}

/// `None` when the token is worth nothing. `nameless` stands in for the accessor of a workload identity.
async fn ask(nomad: Client, namespaces: &BTreeSet<String>, nameless: String) -> Result<Option<Actor>, nomad::Error> {
    let identity = nomad.identity().await?;
    let access = match identity {
        Identity::Invalid => return Ok(None),
        Identity::AclsOff | Identity::Token { is_management: true, .. } => Access::Everything,
        _ => Access::Only(probe(&nomad, namespaces).await?),
    };
    let (name, accessor) = match identity {
        Identity::Token { name, accessor, .. } => (format!("token {name:?} (accessor {accessor})"), accessor),
        _ if access == Access::nothing() => return Ok(None),
        _ => ("a workload identity".into(), nameless),
    };
    Ok(Some(Actor { name, accessor: Some(accessor), nomad: Some(nomad), access }))
}

async fn probe(nomad: &Client, namespaces: &BTreeSet<String>) -> Result<Rights, nomad::Error> {
    let (plugins, nodes) = (nomad.may_read(Kind::Plugin, "").await?, nomad.may_read(Kind::Node, "").await?);
    let mut rights = Rights { plugins, nodes, ..Rights::default() };
    for namespace in namespaces {
        let (jobs, volumes) = nomad.may_read_in(namespace).await?;
        rights.jobs.extend(jobs.then(|| namespace.clone()));
        rights.volumes.extend(volumes.then(|| namespace.clone()));
    }
    Ok(rights)
}
