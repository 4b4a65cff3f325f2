//! Checks a workload identity that Nomad gave to the probe's job, and finds the one node for which it speaks.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use domain::{AllocationId, Key, NodeId, escape};
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::inbox::Refusal;
use crate::{clock, nomad};

/// The shipped job asks for it. An identity that was made for anything else is worth nothing here.
const AUDIENCE: &str = "csiwatch-probe";
/// Anyone can send a token with an unknown key, and must not have Nomad asked each time.
const KEYS_REST: Duration = Duration::from_secs(10);

pub struct Identities {
    nomad: nomad::Client,
    job: Key,
    /// By their IDs, with when they were last asked for. Old ones stay, because a lost node cannot renew its token.
    keys: tokio::sync::Mutex<(HashMap<String, DecodingKey>, Option<Instant>)>,
    /// The last token of each node, by its digest. Checking one anew costs a signature and a call to Nomad.
    checked: Mutex<HashMap<NodeId, ([u8; 32], Claims)>>,
}

#[derive(Clone, Deserialize)]
struct Claims {
    nomad_namespace: String,
    nomad_job_id: String,
    nomad_allocation_id: AllocationId,
    exp: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Placement {
    #[serde(rename = "NodeID")]
    node: NodeId,
    client_status: String,
}

/// What the dashboard knows of the node that a report names.
pub struct Standing {
    pub is_ready: bool,
    /// The allocation whose identity was last accepted for it.
    pub probe_allocation: Option<AllocationId>,
}

impl Identities {
    pub fn new(nomad: nomad::Client, job: Key) -> Self {
        Self {
            nomad,
            job,
            keys: Default::default(),
            checked: Mutex::default(),
        }
    }

    /// Whether the token is a probe's at all. No stranger's report is read.
    pub async fn admit(&self, token: &str) -> Result<(), Refusal> {
        let digest: [u8; 32] = Sha256::digest(token).into();
        let is_known = self
            .checked
            .lock()
            .unwrap()
            .values()
            .any(|(last, _)| *last == digest);
        if is_known {
            Ok(())
        } else {
            self.verify(token).await.map(drop)
        }
    }

    /// Returns the allocation that the token is of, if that may report for the node.
    pub async fn check(
        &self,
        token: &str,
        node: &NodeId,
        standing: Standing,
    ) -> Result<AllocationId, Refusal> {
        let digest = Sha256::digest(token).into();
        let known = self
            .checked
            .lock()
            .unwrap()
            .get(node)
            .filter(|(last, _)| *last == digest)
            .map(|(_, it)| it.clone());
        let claims = match known {
            Some(claims) => claims,
            None => {
                let claims = self.verify(token).await?;
                // Nomad forgets the allocations of a node that stays lost, which is just when its probe matters.
                if standing.probe_allocation.as_ref() != Some(&claims.nomad_allocation_id) {
                    self.require_on(node, &claims.nomad_allocation_id).await?;
                }
                self.checked
                    .lock()
                    .unwrap()
                    .insert(node.clone(), (digest, claims.clone()));
                claims
            }
        };
        // Only a client that is in contact can renew it, so the probe that was last heard from a lost node may go on.
        let may_outlast = !standing.is_ready
            && standing.probe_allocation.as_ref() == Some(&claims.nomad_allocation_id);
        if !may_outlast && claims.exp.is_some_and(|end| end < clock::now().as_second()) {
            return Err(refuse("it has expired"));
        }
        Ok(claims.nomad_allocation_id)
    }

    async fn verify(&self, token: &str) -> Result<Claims, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(refuse)?;
        let key = self.key(&header.kid.unwrap_or_default()).await?;
        let mut rules = Validation::new(Algorithm::RS256);
        rules.set_audience(&[AUDIENCE]);
        rules.set_required_spec_claims(&["aud"]);
        rules.validate_exp = false;
        let claims: Claims = jsonwebtoken::decode(token, &key, &rules)
            .map_err(refuse)?
            .claims;
        // Anyone who may run a job can ask for this audience.
        let job = Key::new(&claims.nomad_namespace, &claims.nomad_job_id);
        if job != self.job {
            let [its, ours] = [job, self.job.clone()].map(String::from);
            return Err(refuse(format!(
                "it is of job {its:?}, and the dashboard's --probe-job is {ours:?}"
            )));
        }
        Ok(claims)
    }

    async fn key(&self, id: &str) -> Result<DecodingKey, Refusal> {
        let (keys, asked_at) = &mut *self.keys.lock().await;
        if !keys.contains_key(id) && asked_at.is_none_or(|at| at.elapsed() >= KEYS_REST) {
            *asked_at = Some(Instant::now());
            let published: Option<JwkSet> = self
                .nomad
                .detail("/.well-known/jwks.json")
                .await
                .map_err(unasked)?;
            for key in published.into_iter().flat_map(|set| set.keys) {
                keys.extend(
                    key.common
                        .key_id
                        .clone()
                        .zip(DecodingKey::from_jwk(&key).ok()),
                );
            }
        }
        keys.get(id)
            .cloned()
            .ok_or_else(|| refuse("it is not signed by this cluster"))
    }

    async fn require_on(&self, node: &NodeId, allocation: &AllocationId) -> Result<(), Refusal> {
        let path = format!(
            "/v1/allocation/{}?namespace={}",
            escape(allocation.as_str()),
            escape(&self.job.namespace)
        );
        match self
            .nomad
            .detail::<Placement>(&path)
            .await
            .map_err(unasked)?
        {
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

fn unasked(error: nomad::Error) -> Refusal {
    tracing::warn!("A probe's identity cannot be checked: {error}");
    Refusal::CannotCheck
}
