//! An object's past as bars along one axis of time: its health, its claims and the actions on it.

use jiff::{SignedDuration, Timestamp};

use super::report_view::View;
use super::strip::Strip;
use super::tone::Tone;
use super::urls::{HasPage, timeline_path};
use crate::health::Health;
use crate::history::{Condition, Span};
use crate::names::{Kind, Ref};
use crate::plans::Run;

const HEALTH_STEPS: usize = 200;
const MAX_CLAIMS: usize = 40;
const MAX_HOLDER_ROWS: usize = 4;
const DEFAULT_PERIOD: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Default)]
pub struct TimelineChart {
    /// The length of the axis, which ends now.
    pub period: SignedDuration,
    /// Time in which the health is unknown has no bar.
    pub health: Vec<Bar>,
    /// A volume's claims. Claims that overlap in time are in different rows.
    pub holders: Vec<Vec<Bar>>,
    pub actions: Vec<Bar>,
}

#[derive(Clone, Debug)]
pub struct Bar {
    pub from: Timestamp,
    pub to: Timestamp,
    pub tone: Tone,
    pub label: String,
    /// The page that the bar links to.
    pub path: String,
}

impl TimelineChart {
    /// Without a `period`, the chart covers a day, or as much of it as the object has been known.
    pub fn of(
        view: &View,
        object: &Ref,
        spans: Vec<Span>,
        runs: &[Run],
        now: Timestamp,
        period: Option<SignedDuration>,
    ) -> Self {
        let mut spans = view.visible_spans(object, spans);
        spans.sort_by_key(|span| span.since);
        let period = period.unwrap_or_else(|| Strip::known_for(&spans, now).min(DEFAULT_PERIOD));
        let start = now.checked_sub(period).unwrap_or_default();
        let strip = Strip::of(&spans, now, period, HEALTH_STEPS);
        let holders = if matches!(object.kind, Kind::Volume | Kind::HostVolume) {
            holder_rows(view, &spans, start, now)
        } else {
            Vec::new()
        };
        Self {
            period,
            health: health_bars(object, &strip, start, period),
            holders,
            actions: runs
                .iter()
                .filter_map(|run| action_bar(run, start, now))
                .collect(),
        }
    }
}

fn health_bars(object: &Ref, strip: &Strip, start: Timestamp, period: SignedDuration) -> Vec<Bar> {
    let time_of = |step: usize| start + period.mul_f64(step as f64 / HEALTH_STEPS as f64);
    let mut bars = Vec::new();
    let mut step = 0;
    for equal_steps in strip.steps.chunk_by(PartialEq::eq) {
        let health = equal_steps[0];
        if health != Health::Unknown {
            bars.push(Bar {
                from: time_of(step),
                to: time_of(step + equal_steps.len()),
                tone: health.into(),
                label: health.to_string(),
                path: timeline_path(object),
            });
        }
        step += equal_steps.len();
    }
    bars
}

/// Puts each of the latest claims into the first row that is free when the claim begins.
fn holder_rows(view: &View, spans: &[Span], start: Timestamp, now: Timestamp) -> Vec<Vec<Bar>> {
    let claims: Vec<_> = spans
        .iter()
        .filter(|span| span.until.is_none_or(|until| until > start))
        .filter_map(|span| claim_bars(view, span, start, now))
        .collect();
    let too_old = claims.len().saturating_sub(MAX_CLAIMS);
    let mut rows = Vec::<Vec<Bar>>::new();
    for bars in claims.into_iter().skip(too_old) {
        let free_row = rows
            .iter_mut()
            .find(|row| row.last().is_some_and(|last| last.to <= bars[0].from));
        match free_row {
            Some(row) => row.extend(bars),
            None => rows.push(bars),
        }
    }
    rows.truncate(MAX_HOLDER_ROWS);
    rows
}

/// One bar for a claim, split in two if the claim is in trouble now. `None` for any other span.
fn claim_bars(view: &View, span: &Span, start: Timestamp, now: Timestamp) -> Option<Vec<Bar>> {
    let Condition::Claim {
        volume,
        allocation,
        job,
        node,
        ..
    } = &span.condition
    else {
        return None;
    };
    let job = job.as_ref().map(|it| say!("{} ", it)).unwrap_or_default();
    let on_node = node
        .as_ref()
        .map(|it| say!(" on {}", it))
        .unwrap_or_default();
    let whole = Bar {
        from: span.since.max(start),
        to: span.until.unwrap_or(now),
        tone: Tone::Neutral,
        label: view
            .sentence(&say!("{}{}{}", job, allocation, on_node))
            .to_string(),
        path: match view.find(allocation) {
            Some(_) => allocation.path(),
            None => timeline_path(volume),
        },
    };
    let claim = match view
        .volumes
        .get(volume)
        .and_then(|it| it.claim_of(allocation))
    {
        Some(claim) if span.until.is_none() && !claim.state.is_normal() => claim,
        _ => return Some(vec![whole]),
    };
    let trouble = Bar {
        from: claim.since.min(whole.to).max(whole.from),
        tone: Tone::Bad,
        label: format!("{}: {}", claim.state, whole.label),
        ..whole.clone()
    };
    if trouble.from == whole.from {
        return Some(vec![trouble]);
    }
    let before_trouble = Bar {
        to: trouble.from,
        ..whole
    };
    Some(vec![before_trouble, trouble])
}

/// `None` for an action that never started, or that finished before `start`.
fn action_bar(run: &Run, start: Timestamp, now: Timestamp) -> Option<Bar> {
    let from = run.started_at?.max(start);
    let to = run.finished_at.unwrap_or(now);
    if to < start {
        return None;
    }
    Some(Bar {
        from,
        to,
        tone: run.state.into(),
        label: format!("{} {}", run.plan.action, run.state),
        path: format!("/plans/{}", run.id),
    })
}
