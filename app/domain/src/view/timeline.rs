//! Turns one object's spans of history, and the actions on it, into a list of what happened.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::tone::Tone;
use crate::facts::ClaimMode;
use crate::history::{Condition, Span, watched};
use crate::memory::HolderIdentity;
use crate::names::{Kind, Ref};
use crate::plans::Run;
use crate::report::STALE_AFTER;
use crate::table::Identified;
use crate::text::{Sentence, bytes, span};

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
    /// The entry's place in its timeline, where the newest is 0.
    #[serde(skip)]
    pub(super) position: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EntryKind {
    // Entries of the same moment are sorted in this order, in which causes precede their effects.
    Unwatched,
    Action,
    Size,
    ClaimReleased,
    ClaimTaken,
    FindingClosed,
    Health,
    FindingOpened,
}

/// The timeline, newest first. While Nomad cannot be read, `unwatched_until` is the present time,
/// so that the gap which is still open gets an entry too.
pub fn entries(
    object: &Ref,
    spans: &[Span],
    runs: &[Run],
    unwatched_until: Option<Timestamp>,
) -> Vec<Entry> {
    let health_changes = health_changes(spans);
    let watched = watched(spans);
    let mut entries = Vec::new();
    for span in spans {
        add_span(&mut entries, object, span, &health_changes);
    }
    add_size_changes(&mut entries, spans);
    for entry in &mut entries {
        entry.not_before = earliest_possible_time(entry, &watched);
    }
    entries.extend(runs.iter().map(action_entry));
    add_gaps(&mut entries, spans, &watched, unwatched_until);
    entries
        .sort_by_key(|entry| Reverse((entry.at, entry.kind == EntryKind::Unwatched, entry.kind)));
    for (position, entry) in entries.iter_mut().enumerate() {
        entry.position = position;
    }
    entries
}

/// The moments at which one health gave way to another, each with the span that ended.
fn health_changes(spans: &[Span]) -> BTreeMap<Timestamp, &Span> {
    let healths: Vec<_> = spans
        .iter()
        .filter(|span| matches!(span.condition, Condition::Health { .. }))
        .collect();
    let starts: BTreeSet<_> = healths.iter().map(|span| span.since).collect();
    let mut changes = BTreeMap::new();
    for span in healths {
        if let Some(until) = span.until
            && starts.contains(&until)
        {
            changes.insert(until, span);
        }
    }
    changes
}

/// A size is news only where it follows another of the same registration.
fn add_size_changes(entries: &mut Vec<Entry>, spans: &[Span]) {
    let mut sizes = BTreeMap::new();
    for span in spans {
        if let Condition::Size {
            create_index,
            bytes,
            ..
        } = span.condition
        {
            sizes.insert(span.since, (create_index, bytes));
        }
    }
    for ((registration, before), (at, (next, after))) in sizes.values().zip(sizes.iter().skip(1)) {
        if registration == next && before != after {
            let verb = if after > before { "grew" } else { "changed" };
            let text = say!(
                "Its disk {} from {} to {}.",
                verb,
                bytes(*before),
                bytes(*after)
            );
            entries.push(Entry::new(*at, EntryKind::Size, Tone::Neutral, text));
        }
    }
}

/// A change that is first seen when a watch begins happened at some time since the previous watch
/// ended. Returns `None` for a change that was seen as it happened.
fn earliest_possible_time(entry: &Entry, watched: &[(Timestamp, Timestamp)]) -> Option<Timestamp> {
    let watch = watched
        .binary_search_by_key(&entry.at, |(since, _)| *since)
        .ok()?;
    let previous_end = watched[..watch].last().map(|(_, until)| *until);
    entry
        .not_before
        .max(previous_end)
        .filter(|earliest| *earliest < entry.at)
}

fn action_entry(run: &Run) -> Entry {
    let at = run.started_at.unwrap_or(run.planned_at);
    let text = say!(
        "{} by {}: {}.",
        run.plan.action.to_string(),
        &run.actor,
        run.state.to_string()
    );
    Entry::new(at, EntryKind::Action, run.state.into(), text)
}

/// Adds an entry for each gap between two watches, unless the gap ended before the first entry.
fn add_gaps(
    entries: &mut Vec<Entry>,
    spans: &[Span],
    watched: &[(Timestamp, Timestamp)],
    unwatched_until: Option<Timestamp>,
) {
    let Some(first_entry_at) = entries.iter().map(|entry| entry.at).min() else {
        return;
    };
    let unreadable: BTreeMap<_, _> = spans
        .iter()
        .filter(|span| span.condition == Condition::Unreadable)
        .map(|span| (span.since, span.until))
        .collect();
    for (index, (_, gap_start)) in watched.iter().enumerate() {
        let next_watch = watched.get(index + 1).map(|(since, _)| *since);
        if let Some(gap_end) = next_watch.or(unwatched_until)
            && first_entry_at < gap_end
        {
            let text = gap_text(
                *gap_start,
                gap_end,
                unreadable.get(gap_start).copied().flatten(),
            );
            entries.push(Entry::new(
                *gap_start,
                EntryKind::Unwatched,
                Tone::Unsure,
                text,
            ));
        }
    }
}

/// `unreadable_until` is the time until which csiwatch is known to have run without an answer from
/// Nomad.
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

/// Adds an entry for the start of the span, and one for its end if it has ended.
fn add_span(
    entries: &mut Vec<Entry>,
    object: &Ref,
    span: &Span,
    health_changes: &BTreeMap<Timestamp, &Span>,
) {
    match &span.condition {
        Condition::Watched
        | Condition::Unreadable
        | Condition::Outage { .. }
        | Condition::Size { .. } => {}
        Condition::Health { health, reason, .. } => {
            let previous = health_changes.get(&span.since).map(|it| &it.condition);
            let verb = if previous.is_some() {
                "Changed to"
            } else {
                "First seen as"
            };
            let cause = match (reason, previous) {
                (Some(reason), _) => Some(say!("Because {}.", reason.clone())),
                (
                    None,
                    Some(Condition::Health {
                        reason: Some(past), ..
                    }),
                ) => Some(say!("That is over: {}.", past.clone())),
                _ => None,
            };
            let text = say!("{} {}.", verb, health.to_string());
            entries.push(Entry {
                cause,
                ..Entry::new(span.since, EntryKind::Health, (*health).into(), text)
            });
            if let Some(until) = span.until
                && !health_changes.contains_key(&until)
            {
                let text = "No longer found in Nomad.".into();
                entries.push(Entry::new(until, EntryKind::Health, Tone::Neutral, text));
            }
        }
        Condition::Claim {
            volume,
            mode,
            allocation,
            job,
            node,
            placed_at,
        } => {
            let holder = HolderIdentity {
                allocation: allocation.clone(),
                job: job.clone(),
                node: node.clone(),
                address: None,
                since: None,
            }
            .describe();
            let (text, end_text) = claim_texts(object, volume, *mode, holder);
            entries.push(Entry {
                not_before: *placed_at,
                ..Entry::new(span.since, EntryKind::ClaimTaken, Tone::Neutral, text)
            });
            if let Some(until) = span.until {
                entries.push(Entry::new(
                    until,
                    EntryKind::ClaimReleased,
                    Tone::Neutral,
                    end_text,
                ));
            }
        }
        Condition::Finding {
            code,
            severity,
            subject,
            summary,
            ..
        } => {
            let text = say!("{}: {}", code.to_string(), summary.clone());
            entries.push(Entry::new(
                span.since,
                EntryKind::FindingOpened,
                (*severity).into(),
                text,
            ));
            if let Some(until) = span.until {
                let text = say!("{} on {} has cleared.", code.to_string(), subject);
                entries.push(Entry::new(
                    until,
                    EntryKind::FindingClosed,
                    Tone::Neutral,
                    text,
                ));
            }
        }
    }
}

/// What the object's timeline says when a claim on the volume begins, and when it ends. Nomad has no
/// claims on host volumes, so those have words of their own.
fn claim_texts(
    object: &Ref,
    volume: &Ref,
    mode: ClaimMode,
    holder: Sentence,
) -> (Sentence, Sentence) {
    if volume.kind == Kind::HostVolume {
        let it = if volume == object {
            "It".into()
        } else {
            say!("Host volume {}", volume)
        };
        return (
            say!(
                "{} was given to {}, to {}.",
                it.clone(),
                holder.clone(),
                mode.to_string()
            ),
            say!("{} is no longer used by {}.", it, holder),
        );
    }
    let on_volume = if volume == object {
        Sentence::default()
    } else {
        say!(" on {}", volume)
    };
    (
        say!(
            "A {} claim{} was taken by {}.",
            mode.to_string(),
            on_volume.clone(),
            holder.clone()
        ),
        say!("The claim{} of {} is gone.", on_volume, holder),
    )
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
            position: 0,
        }
    }
}

impl Identified for Entry {
    type Id = usize;

    fn id(&self) -> &usize {
        &self.position
    }
}
