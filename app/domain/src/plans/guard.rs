//! Checks made again in the middle of an action. No write to Nomad takes an index, so only a fresh read
//! just before a dangerous call protects it.

use std::collections::BTreeSet;

use super::{CLAIM_FACTS, drain_node, reaper};
use crate::{Ref, Report, Sentence};

#[derive(Clone, Debug)]
pub enum Guard {
    /// The reaper would free no claim that may be writing, but those of these holders, which the operator saw
    /// and which have not come back since.
    Reaper { accepted: BTreeSet<Ref> },
    /// Nothing needs the node's plugins any more.
    PluginsUnneeded { node: Ref, excused: drain_node::Excused },
}

impl Guard {
    /// Why the call must not be made.
    pub fn objection(&self, report: &Report) -> Option<Sentence> {
        if let Some(gap) = report.facts.gaps_in(CLAIM_FACTS).next() {
            return Some(gap.sentence());
        }
        match self {
            Self::Reaper { accepted } => reaper::reach(report)
                .find(|(_, claim)| {
                    reaper::is_active(claim) || reaper::is_risky(claim) && !accepted.contains(&claim.allocation)
                })
                .map(|(volume, claim)| {
                    say!(
                        "Nomad would now also release {} from {}, which {}.",
                        &volume.this,
                        claim.holder(),
                        claim.condition()
                    )
                }),
            Self::PluginsUnneeded { node, excused } => match report.nodes.get(node) {
                Some(node) => drain_node::still_needed(report, node, excused)
                    .or_else(|| drain_node::lone_controller(report, node)),
                None => Some(say!("{} is gone.", node)),
            },
        }
    }
}
