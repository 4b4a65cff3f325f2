//! Checks the workload identity that Nomad gave to an allocation of the probe's job. An identity
//! may report only for the node that its allocation runs on.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use domain::{AllocationId, Key, NodeId, escape};
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::inbox::Refusal;
use crate::clock::Clock;
use crate::nomad;

/// The audience that the probe's job in `deploy/` asks for. An identity that was made for any other
/// audience is refused.
const AUDIENCE: &str = "csiwatch-probe";
/// Nomad's keys are fetched at most this often, because anyone can send a token that names an
/// unknown key.
const KEY_FETCH_INTERVAL: Duration = Duration::from_secs(10);

pub struct Identities {
    nomad: nomad::Client,
    job: Key,
    clock: Clock,
    keys: tokio::sync::Mutex<SigningKeys>,
    /// The last token that was verified for each node. Verifying a token costs a signature check
    /// and a call to Nomad.
    verified: Mutex<HashMap<NodeId, VerifiedToken>>,
}

#[derive(Default)]
struct SigningKeys {
    /// Keys that Nomad no longer lists are kept, because a lost node cannot renew its token.
    by_id: HashMap<String, DecodingKey>,
    fetched_at: Option<Instant>,
}

#[derive(Clone)]
struct VerifiedToken {
    digest: [u8; 32],
    claims: Claims,
}

#[derive(Clone, Deserialize)]
struct Claims {
    nomad_namespace: String,
    nomad_job_id: String,
    nomad_allocation_id: AllocationId,
    exp: Option<i64>,
}

/// The fields of an allocation that say where it runs.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Placement {
    #[serde(rename = "NodeID")]
    node: NodeId,
    client_status: String,
}

/// What the dashboard knows of the node that a report names.
pub struct NodeStatus {
    pub is_ready: bool,
    /// The allocation whose identity was last accepted for this node.
    pub probe_allocation: Option<AllocationId>,
}

impl Identities {
    pub fn new(nomad: nomad::Client, job: Key, clock: Clock) -> Self {
        Self {
            nomad,
            job,
            clock,
            keys: Default::default(),
            verified: Mutex::default(),
        }
    }

    /// Checks that the token is of the probe's job at all, whichever node it may report for.
    pub async fn require_probe(&self, token: &str) -> Result<(), Refusal> {
        let digest: [u8; 32] = Sha256::digest(token).into();
        let is_verified = self
            .verified
            .lock()
            .unwrap()
            .values()
            .any(|it| it.digest == digest);
        if !is_verified {
            self.verify(token).await?;
        }
        Ok(())
    }

    /// Checks that the token may report for that node, and returns the token's allocation.
    pub async fn check(
        &self,
        token: &str,
        node: &NodeId,
        status: NodeStatus,
    ) -> Result<AllocationId, Refusal> {
        let is_last_accepted =
            |claims: &Claims| status.probe_allocation.as_ref() == Some(&claims.nomad_allocation_id);
        let digest = Sha256::digest(token).into();
        let last = self.verified.lock().unwrap().get(node).cloned();
        let claims = match last {
            Some(last) if last.digest == digest => last.claims,
            _ => {
                let claims = self.verify(token).await?;
                // Nomad forgets the allocations of a node that stays lost, which is just when its
                // probe matters. So Nomad is not asked again about an accepted allocation.
                if !is_last_accepted(&claims) {
                    self.require_placed_on(node, &claims.nomad_allocation_id)
                        .await?;
                }
                let token = VerifiedToken {
                    digest,
                    claims: claims.clone(),
                };
                self.verified.lock().unwrap().insert(node.clone(), token);
                claims
            }
        };
        // Only a client that is in contact with Nomad can renew a token. So the probe that last
        // reported for a lost node may go on with an expired one.
        let may_be_expired = !status.is_ready && is_last_accepted(&claims);
        let now = self.clock.now().as_second();
        if !may_be_expired && claims.exp.is_some_and(|expiry| expiry < now) {
            return Err(refuse("it has expired"));
        }
        Ok(claims.nomad_allocation_id)
    }

    /// Checks the token's signature, audience and job. Its expiry is left to [`Self::check`].
    async fn verify(&self, token: &str) -> Result<Claims, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(refuse)?;
        let key = self.signing_key(&header.kid.unwrap_or_default()).await?;
        let mut rules = Validation::new(Algorithm::RS256);
        rules.set_audience(&[AUDIENCE]);
        rules.set_required_spec_claims(&["aud"]);
        rules.validate_exp = false;
        let claims: Claims = jsonwebtoken::decode(token, &key, &rules)
            .map_err(refuse)?
            .claims;
        // The audience proves nothing by itself, because anyone who may run a job can ask for it.
        let job = Key::new(&claims.nomad_namespace, &claims.nomad_job_id);
        if job != self.job {
            let [its, ours] = [job, self.job.clone()].map(String::from);
            return Err(refuse(format!(
                "it is of job {its:?}, and the dashboard's --probe-job is {ours:?}"
            )));
        }
        Ok(claims)
    }

    async fn signing_key(&self, id: &str) -> Result<DecodingKey, Refusal> {
        let mut keys = self.keys.lock().await;
        let may_fetch = keys
            .fetched_at
            .is_none_or(|at| at.elapsed() >= KEY_FETCH_INTERVAL);
        if may_fetch && !keys.by_id.contains_key(id) {
            keys.fetched_at = Some(Instant::now());
            let published: Option<JwkSet> = self
                .nomad
                .detail("/.well-known/jwks.json")
                .await
                .map_err(cannot_check)?;
            for jwk in published.map(|set| set.keys).unwrap_or_default() {
                if let (Some(id), Ok(key)) = (&jwk.common.key_id, DecodingKey::from_jwk(&jwk)) {
                    keys.by_id.insert(id.clone(), key);
                }
            }
        }
        keys.by_id
            .get(id)
            .cloned()
            .ok_or_else(|| refuse("it is not signed by this cluster"))
    }

    async fn require_placed_on(
        &self,
        node: &NodeId,
        allocation: &AllocationId,
    ) -> Result<(), Refusal> {
        let path = format!(
            "/v1/allocation/{}?namespace={}",
            escape(allocation.as_str()),
            escape(&self.job.namespace)
        );
        let placement = self.nomad.detail::<Placement>(&path).await;
        match placement.map_err(cannot_check)? {
            None => Err(refuse("Nomad does not have its allocation")),
            Some(it) if it.node != *node => Err(refuse("its allocation is on another node")),
            Some(it) if matches!(&*it.client_status, "complete" | "failed") => {
                Err(refuse("its allocation has ended"))
            }
            Some(_) => Ok(()),
        }
    }
}

fn refuse(why: impl ToString) -> Refusal {
    Refusal::WrongIdentity(format!("{:.300}", why.to_string()))
}

fn cannot_check(error: nomad::Error) -> Refusal {
    tracing::warn!("A probe's identity cannot be checked: {error}");
    Refusal::CannotCheck
}
