//! Nomad's JSON for an evaluation.

use std::collections::BTreeMap;

use domain::Key;
use domain::facts::{self, PlacementFailure};
use serde::Deserialize;

use super::fields::{nanoseconds, or_default};

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Evaluation {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: String,
    namespace: String,
    #[serde(rename = "JobID")]
    job_id: String,
    status: String,
    create_index: u64,
    create_time: i64,
    #[serde(rename = "FailedTGAllocs")]
    failures: BTreeMap<String, Metrics>,
}

/// Why a task group could not be placed.
#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metrics {
    constraint_filtered: BTreeMap<String, i64>,
    nodes_exhausted: usize,
}

impl Evaluation {
    pub fn job_key(&self) -> Key {
        Key::new(&self.namespace, &self.job_id)
    }

    /// `None` for an evaluation that Nomad cancelled, whose failures no longer hold.
    pub fn to_fact(&self) -> Option<facts::Evaluation> {
        if self.status == "canceled" {
            return None;
        }
        Some(facts::Evaluation {
            id: self.id.clone(),
            job: self.job_key(),
            blocked: self.status == "blocked",
            create_index: self.create_index,
            created_at: nanoseconds(self.create_time).unwrap_or_default(),
            failures: self
                .failures
                .iter()
                .map(|(group, metrics)| (group.clone(), metrics.to_fact()))
                .collect(),
        })
    }
}

impl Metrics {
    fn to_fact(&self) -> PlacementFailure {
        let mut failure = PlacementFailure {
            nodes_exhausted: self.nodes_exhausted,
            ..PlacementFailure::default()
        };
        for reason in self.constraint_filtered.keys() {
            if reason.contains("CSI ") || reason.contains("topology requirement") {
                failure.csi_reasons.push(reason.clone());
            } else if reason.contains("compatible host volumes") {
                failure.lacks_host_volume = true;
            } else if reason != "computed class ineligible" {
                // That reason only repeats the one for which a like node was ruled out.
                failure.has_other_filters = true;
            }
        }
        failure
    }
}
