//! Finds any object by its name, or by the start of an ID as Nomad prints it.

use serde::Serialize;
use utoipa::ToSchema;

use super::View;
use crate::{Health, Ref};

const MOST_HITS: usize = 20;

#[derive(Debug, Serialize, ToSchema)]
pub struct Hit {
    #[serde(flatten)]
    pub object: Ref,
    pub health: Health,
    /// The route of its page.
    pub path: String,
    /// What matched, where that is not its name.
    pub matched: Option<String>,
}

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    Start,
    Part,
}

impl View {
    /// The best matches first, and among equals the worst health.
    pub fn search(&self, typed: &str) -> Vec<Hit> {
        let term = typed.trim().to_lowercase();
        let mut found = Vec::new();
        let mut offer = |object: &Ref, what: Option<&str>, text: &str, is_uuid: bool| {
            let fit = match text.to_lowercase() {
                _ if term.is_empty() => return,
                lower if lower == term => Fit::Whole,
                // Two or three hex digits start hundreds of IDs.
                lower if lower.starts_with(&term) && (!is_uuid || term.len() > 3) => Fit::Start,
                lower if lower.contains(&term) && !is_uuid => Fit::Part,
                _ => return,
            };
            let Some((object, health)) = self.find(object) else { return };
            found.push((what.is_some(), fit, health, object, what.map(|what| format!("{what} {text}"))));
        };
        for object in self.plugins.iter().map(|it| &it.this).chain(self.jobs.iter().map(|it| &it.this)) {
            offer(object, None, &object.id, false);
        }
        for volume in self.volumes.iter() {
            offer(&volume.this, None, &volume.this.id, false);
            offer(&volume.this, Some("external ID"), &volume.spec().external_id, false);
            // The scheduler's error names a holder that has no page any more.
            volume.claims.iter().for_each(|claim| offer(&volume.this, Some("claimed by"), &claim.allocation.id, true));
        }
        for node in self.nodes.iter() {
            offer(&node.this, None, &node.this.name, false);
            offer(&node.this, None, &node.this.id, true);
        }
        self.allocations.iter().for_each(|alloc| offer(&alloc.this, None, &alloc.this.id, true));
        for evaluation in self.whole.facts.evaluations.values() {
            offer(&Ref::job(&evaluation.job), Some("evaluation"), &evaluation.id, true);
        }
        found.sort();
        let mut hits = Vec::<Hit>::new();
        for (.., health, object, matched) in found {
            if hits.len() < MOST_HITS && hits.iter().all(|hit| hit.object != *object) {
                hits.push(Hit { path: object.path(), object: object.clone(), health, matched });
            }
        }
        hits
    }
}
