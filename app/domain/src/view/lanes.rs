//! An object's past as bars along one axis of time.

use jiff::{SignedDuration, Timestamp};

use super::seen::View;
use super::strip::Strip;
use super::tone::Tone;
use super::urls::{HasPage, timeline_path};
use crate::health::Health;
use crate::history::{Condition, Span};
use crate::names::{Kind, Ref};
use crate::plans::Run;

const STEPS: usize = 200;
const MOST_BARS: usize = 40;
const MOST_ROWS: usize = 4;
const USUAL_PERIOD: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Default)]
pub struct Lanes {
    /// It ends now.
    pub period: SignedDuration,
    /// Time in which the health is unknown has no bar.
    pub health: Vec<Bar>,
    /// Those that overlap are in different rows.
    pub holders: Vec<Vec<Bar>>,
    pub actions: Vec<Bar>,
}

#[derive(Debug)]
pub struct Bar {
    pub from: Timestamp,
    pub to: Timestamp,
    pub tone: Tone,
    pub label: String,
    /// The route that tells more.
    pub path: String,
}

impl View {
    /// Without a `period`, it is a day, or as much of that as the object has been known.
    pub fn lanes(
        &self,
        object: &Ref,
        spans: Vec<Span>,
        runs: &[Run],
        now: Timestamp,
        period: Option<SignedDuration>,
    ) -> Lanes {
        let mut spans = self.recalled(object, spans);
        spans.sort_by_key(|span| span.since);
        let period = period.unwrap_or_else(|| Strip::known_for(&spans, now).min(USUAL_PERIOD));
        let start = now.checked_sub(period).unwrap_or_default();
        let (strip, mut step, mut health) = (Strip::of(&spans, now, period, STEPS), 0, Vec::new());
        for run in strip.steps.chunk_by(PartialEq::eq) {
            let [from, to] = [step, step + run.len()]
                .map(|step| start + period.mul_f64(step as f64 / STEPS as f64));
            let bar = Bar {
                from,
                to,
                tone: run[0].into(),
                label: run[0].to_string(),
                path: timeline_path(object),
            };
            health.extend((run[0] != Health::Unknown).then_some(bar));
            step += run.len();
        }
        let recent = spans
            .iter()
            .filter(|it| object.kind == Kind::Volume && it.until.is_none_or(|until| until > start));
        let claims: Vec<_> = recent
            .filter_map(|span| self.holding(span, start, now))
            .collect();
        let mut holders = Vec::<Vec<Bar>>::new();
        for bars in claims.into_iter().rev().take(MOST_BARS).rev() {
            match holders
                .iter_mut()
                .find(|row| row.last().is_some_and(|last| last.to <= bars[0].from))
            {
                Some(row) => row.extend(bars),
                None => holders.push(bars),
            }
        }
        holders.truncate(MOST_ROWS);
        let action = |run: &Run| {
            let (from, to) = (run.started_at?.max(start), run.finished_at.unwrap_or(now));
            let (label, path) = (
                format!("{} {}", run.plan.action, run.state),
                format!("/plans/{}", run.id),
            );
            (to >= start).then_some(Bar {
                from,
                to,
                tone: run.state.into(),
                label,
                path,
            })
        };
        Lanes {
            period,
            health,
            holders,
            actions: runs.iter().filter_map(action).collect(),
        }
    }

    /// A claim in trouble has a second bar, from when that began.
    fn holding(&self, span: &Span, start: Timestamp, now: Timestamp) -> Option<Vec<Bar>> {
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
        let present = self
            .volumes
            .get(volume)
            .and_then(|it| it.claim_of(allocation))
            .filter(|_| span.until.is_none());
        let job = job.as_ref().map(|it| say!("{} ", it)).unwrap_or_default();
        let place = node
            .as_ref()
            .map(|it| say!(" on {}", it))
            .unwrap_or_default();
        let label = self
            .sentence(&say!("{}{}{}", job, allocation, place))
            .to_string();
        let path = self
            .find(allocation)
            .map_or_else(|| timeline_path(volume), |_| allocation.path());
        let bar = |from, to, tone, label| Bar {
            from,
            to,
            tone,
            label,
            path: path.clone(),
        };
        let (from, to) = (span.since.max(start), span.until.unwrap_or(now));
        let Some(trouble) = present.filter(|it| !it.state.is_normal()) else {
            return Some(vec![bar(from, to, Tone::Neutral, label)]);
        };
        let turn = trouble.since.min(to).max(from);
        let troubled = bar(turn, to, Tone::Bad, format!("{}: {label}", trouble.state));
        Some(
            (from < turn)
                .then(|| bar(from, turn, Tone::Neutral, label))
                .into_iter()
                .chain([troubled])
                .collect(),
        )
    }
}
