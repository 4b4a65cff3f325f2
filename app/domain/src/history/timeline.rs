//! One object's spans and actions, as a list of what happened.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Condition, Span, watched};
use crate::list::{Comparison, Row};
use crate::plans::Run;
use crate::report::describe_holder;
use crate::{Health, Ref, Sentence, span};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Entry {
    pub at: Timestamp,
    pub kind: EntryKind,
    /// The new health, a finding's severity or an action's outcome. `stopped` for what is neither good nor bad.
    pub health: Health,
    #[serde(flatten)]
    pub text: Sentence,
    #[serde(skip)]
    age: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EntryKind {
    // Of entries at one moment, this is the order in which they read best.
    Unwatched,
    Action,
    ClaimReleased,
    ClaimTaken,
    FindingClosed,
    Health,
    FindingOpened,
}

/// Newest first. `unwatched_until` is the present while Nomad cannot be read.
pub fn timeline(object: &Ref, spans: &[Span], runs: &[Run], unwatched_until: Option<Timestamp>) -> Vec<Entry> {
    let healths = || spans.iter().filter(|span| matches!(span.condition, Condition::Health { .. }));
    let starts: BTreeSet<_> = healths().map(|span| span.since).collect();
    let turns = healths().filter_map(|span| span.until).filter(|until| starts.contains(until)).collect();
    let mut entries: Vec<_> = spans.iter().flat_map(|span| of_span(object, span, &turns)).collect();
    entries.extend(runs.iter().map(|run| {
        let text = say!("{} by {}: {}.", run.plan.action.to_string(), &run.actor, run.state.to_string());
        Entry::new(run.started_at.unwrap_or(run.planned_at), EntryKind::Action, run.state.health(), text)
    }));
    let first = entries.iter().map(|entry| entry.at).min();
    let watched = watched(spans);
    let resumptions = watched.iter().skip(1).map(|(since, _)| *since).chain(unwatched_until);
    for ((_, from), to) in watched.iter().zip(resumptions).filter(|(_, to)| first.is_some_and(|first| first < *to)) {
        let text = say!("csiwatch was not watching for {}.", span(to.duration_since(*from)));
        entries.push(Entry::new(*from, EntryKind::Unwatched, Health::Unknown, text));
    }
    entries.sort_by_key(|entry| std::cmp::Reverse((entry.at, entry.kind == EntryKind::Unwatched, entry.kind)));
    entries.into_iter().enumerate().map(|(age, entry)| Entry { age, ..entry }).collect()
}

/// `turns` are the moments at which one health gave way to another.
fn of_span(object: &Ref, span: &Span, turns: &BTreeSet<Timestamp>) -> Vec<Entry> {
    use EntryKind::*;
    let neutral = crate::Health::Stopped;
    let began = |kind, health, text| Some(Entry::new(span.since, kind, health, text));
    let ended = |kind, health, text| span.until.map(|at| Entry::new(at, kind, health, text));
    let pair = match &span.condition {
        Condition::Watched => [None, None],
        Condition::Health { health, .. } => {
            let verb = if turns.contains(&span.since) { "Changed to" } else { "First seen as" };
            [
                began(Health, *health, say!("{} {}.", verb, health.to_string())),
                ended(Health, neutral, "No longer found in Nomad.".into()).filter(|end| !turns.contains(&end.at)),
            ]
        }
        Condition::Claim { volume, mode, allocation, job, node } => {
            let on = if volume == object { Sentence::default() } else { say!(" on {}", volume) };
            let holder = describe_holder(allocation, job.as_ref(), node.as_ref());
            [
                began(
                    ClaimTaken,
                    neutral,
                    say!("A {} claim{} was taken by {}.", mode.to_string(), on.clone(), holder.clone()),
                ),
                ended(ClaimReleased, neutral, say!("The claim{} of {} is gone.", on, holder)),
            ]
        }
        Condition::Finding { code, severity, subject, summary } => [
            began(FindingOpened, severity.tone(), say!("{}: {}", code.to_string(), summary.clone())),
            ended(FindingClosed, neutral, say!("{} on {} has cleared.", code.to_string(), subject)),
        ],
    };
    pair.into_iter().flatten().collect()
}

impl Entry {
    fn new(at: Timestamp, kind: EntryKind, health: Health, text: Sentence) -> Self {
        Self { at, kind, health, text, age: 0 }
    }
}

impl Row for Entry {
    type Id = usize;

    const SORTS: &[(&str, Comparison<Self>)] = &[("newest", |a, b| a.age.cmp(&b.age))];

    fn id(&self) -> &usize {
        &self.age
    }

    fn health(&self) -> Health {
        self.health
    }

    fn namespace(&self) -> Option<&str> {
        None
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        [self.text.text()].into_iter()
    }
}
