//! One object's spans and actions, as a list of what happened.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::tone::Tone;
use crate::history::{Condition, Span, watched};
use crate::memory::Tenant;
use crate::names::Ref;
use crate::plans::Run;
use crate::report::STALE_AFTER;
use crate::table::Identified;
use crate::text::{Sentence, span};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Entry {
    pub at: Timestamp,
    /// Where csiwatch was not watching, it happened between this time and `at`.
    pub not_before: Option<Timestamp>,
    pub kind: EntryKind,
    /// The new health, a finding's severity or an action's outcome. `stopped` for what is neither good nor bad.
    #[serde(rename = "health")]
    pub tone: Tone,
    #[serde(flatten)]
    pub text: Sentence,
    /// Of a change of health.
    pub cause: Option<Sentence>,
    #[serde(skip)]
    pub(super) age: usize,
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
pub fn of(
    object: &Ref,
    spans: &[Span],
    runs: &[Run],
    unwatched_until: Option<Timestamp>,
) -> Vec<Entry> {
    let healths = || {
        spans
            .iter()
            .filter(|span| matches!(span.condition, Condition::Health { .. }))
    };
    let starts: BTreeSet<_> = healths().map(|span| span.since).collect();
    let turns = healths()
        .filter_map(|span| Some((span.until.filter(|until| starts.contains(until))?, span)))
        .collect();
    let watched = watched(spans);
    let mut entries: Vec<_> = spans
        .iter()
        .flat_map(|span| of_span(object, span, &turns))
        .collect();
    for entry in &mut entries {
        // What is first seen when a watch begins happened at some time since the last one ended.
        let resumed = watched
            .binary_search_by_key(&entry.at, |(since, _)| *since)
            .ok();
        let last_look = resumed
            .and_then(|it| it.checked_sub(1))
            .map(|it| watched[it].1);
        entry.not_before = resumed
            .and(entry.not_before.max(last_look))
            .filter(|it| *it < entry.at);
    }
    entries.extend(runs.iter().map(|run| {
        let text = say!(
            "{} by {}: {}.",
            run.plan.action.to_string(),
            &run.actor,
            run.state.to_string()
        );
        Entry::new(
            run.started_at.unwrap_or(run.planned_at),
            EntryKind::Action,
            run.state.into(),
            text,
        )
    }));
    let first = entries.iter().map(|entry| entry.at).min();
    let unreadable: BTreeMap<_, _> = spans
        .iter()
        .filter(|it| it.condition == Condition::Unreadable)
        .map(|it| (it.since, it.until))
        .collect();
    let resumptions = watched
        .iter()
        .skip(1)
        .map(|(since, _)| *since)
        .chain(unwatched_until);
    for ((_, from), to) in watched
        .iter()
        .zip(resumptions)
        .filter(|(_, to)| first.is_some_and(|first| first < *to))
    {
        let text = gap_text(*from, to, unreadable.get(from).copied().flatten());
        entries.push(Entry::new(*from, EntryKind::Unwatched, Tone::Unsure, text));
    }
    entries.sort_by_key(|entry| {
        std::cmp::Reverse((entry.at, entry.kind == EntryKind::Unwatched, entry.kind))
    });
    entries
        .into_iter()
        .enumerate()
        .map(|(age, entry)| Entry { age, ..entry })
        .collect()
}

/// `unreadable_until` is how long csiwatch is known to have run without an answer from Nomad.
fn gap_text(from: Timestamp, to: Timestamp, unreadable_until: Option<Timestamp>) -> Sentence {
    let lasted = |from, to: Timestamp| span(to.duration_since(from));
    match unreadable_until {
        None => say!("csiwatch was not watching for {}.", lasted(from, to)),
        Some(until) if to.duration_since(until) <= STALE_AFTER => {
            say!("Nomad could not be read for {}.", lasted(from, to))
        }
        Some(until) => say!(
            "Nomad could not be read for {}, and then csiwatch was not watching for {}.",
            lasted(from, until),
            lasted(until, to)
        ),
    }
}

/// `turns` are the moments at which one health gave way to another, each with the one that did.
fn of_span(object: &Ref, span: &Span, turns: &BTreeMap<Timestamp, &Span>) -> Vec<Entry> {
    use EntryKind::*;
    let neutral = Tone::Neutral;
    let began = |kind, tone, text| Some(Entry::new(span.since, kind, tone, text));
    let ended = |kind, tone, text| span.until.map(|at| Entry::new(at, kind, tone, text));
    let pair = match &span.condition {
        Condition::Watched | Condition::Unreadable | Condition::Outage { .. } => [None, None],
        Condition::Health { health, reason, .. } => {
            let earlier = turns.get(&span.since).map(|it| &it.condition);
            let verb = if earlier.is_some() {
                "Changed to"
            } else {
                "First seen as"
            };
            let cause = match (reason, earlier) {
                (Some(reason), _) => Some(say!("Because {}.", reason.clone())),
                (
                    None,
                    Some(Condition::Health {
                        reason: Some(past), ..
                    }),
                ) => Some(say!("That is over: {}.", past.clone())),
                _ => None,
            };
            [
                began(
                    Health,
                    (*health).into(),
                    say!("{} {}.", verb, health.to_string()),
                )
                .map(|it| Entry { cause, ..it }),
                ended(Health, neutral, "No longer found in Nomad.".into())
                    .filter(|end| !turns.contains_key(&end.at)),
            ]
        }
        Condition::Claim {
            volume,
            mode,
            allocation,
            job,
            node,
            placed_at,
        } => {
            let on = if volume == object {
                Sentence::default()
            } else {
                say!(" on {}", volume)
            };
            let holder = Tenant {
                allocation: allocation.clone(),
                job: job.clone(),
                node: node.clone(),
                address: None,
                since: None,
            }
            .describe();
            [
                began(
                    ClaimTaken,
                    neutral,
                    say!(
                        "A {} claim{} was taken by {}.",
                        mode.to_string(),
                        on.clone(),
                        holder.clone()
                    ),
                )
                .map(|it| Entry {
                    not_before: *placed_at,
                    ..it
                }),
                ended(
                    ClaimReleased,
                    neutral,
                    say!("The claim{} of {} is gone.", on, holder),
                ),
            ]
        }
        Condition::Finding {
            code,
            severity,
            subject,
            summary,
            ..
        } => [
            began(
                FindingOpened,
                (*severity).into(),
                say!("{}: {}", code.to_string(), summary.clone()),
            ),
            ended(
                FindingClosed,
                neutral,
                say!("{} on {} has cleared.", code.to_string(), subject),
            ),
        ],
    };
    pair.into_iter().flatten().collect()
}

impl Entry {
    fn new(at: Timestamp, kind: EntryKind, tone: Tone, text: Sentence) -> Self {
        Self {
            at,
            not_before: None,
            kind,
            tone,
            text,
            cause: None,
            age: 0,
        }
    }
}

impl Identified for Entry {
    type Id = usize;

    fn id(&self) -> &usize {
        &self.age
    }
}
