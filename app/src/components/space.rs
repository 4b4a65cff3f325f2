//! How full a volume is, and was.

use std::fmt::Write;

use domain::facts::{Meter, Usage};
use domain::survey::Point;
use domain::{Code, Ref, Tone, bytes, span};
use jiff::SignedDuration;
use leptos::prelude::*;

use super::layout::Card;
use super::text::Ago;
use crate::frame::frame;

const WIDTH: f64 = 1_000.0;

/// Its colour is that of the finding, so that the bar and the thresholds cannot disagree.
fn tone(volume: &Ref) -> Tone {
    let view = &frame().view;
    view.findings_touching(volume)
        .into_iter()
        .find(|it| it.code == Code::VolumeFilling)
        .map_or(Tone::Neutral, |it| it.severity.into())
}

#[component]
pub fn Bar<'a>(volume: &'a Ref, usage: &'a Usage) -> AnyView {
    let percent = usage.percent();
    let of = if usage.inodes_percent > 100.0 * usage.bytes_share() {
        " of inodes"
    } else {
        ""
    };
    view! {
        <span class="use" data-tone=tone(volume).to_string() title=usage.describe()>
            <svg viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true"><rect width=percent height="1" /></svg>
            <span>{format!("{percent}%{of}")}</span>
        </span>
    }
    .into_any()
}

#[component]
pub fn Space<'a>(volume: &'a Ref, usage: &'a Usage) -> AnyView {
    let source = if usage.source == Meter::Probe {
        "Seen on the host "
    } else {
        "Nomad's client said so "
    };
    let left = usage
        .full_at
        .map(|at| at.duration_since(frame().now))
        .filter(SignedDuration::is_positive);
    let shared = usage.shared.then_some(
        " It is a folder of a larger file system, and these figures are of all of that.",
    );
    view! {
        <Card title="Space">
            <p class="flex flex-wrap justify-between gap-x-3">
                <strong>{format!("{} of {}", bytes(usage.bytes_used), bytes(usage.bytes_total))}</strong>
                {left.map(|left| view! { <strong>{format!("full in about {}", span(left))}</strong> })}
            </p>
            <Bar volume usage />
            {left.is_none().then(|| view! { <p class="muted" data-key="outlook">{usage.outlook(frame().now)}</p> })}
            <p class="muted">{format!("Inodes: {}%. {source}", usage.inodes_percent.ceil())}<Ago at=usage.measured_at />"."{shared}</p>
        </Card>
    }
    .into_any()
}

/// The shape of its use over the last day, or as much of that as is known.
#[component]
pub fn Trend<'a>(usage: &'a Usage, past: &'a [Point]) -> AnyView {
    let known_for = past.first().map_or(SignedDuration::ZERO, |first| {
        frame().now.duration_since(first.at)
    });
    view! { <Plot usage past period=known_for.clamp(SignedDuration::from_mins(1), SignedDuration::from_hours(24)) /> }
        .into_any()
}

/// Time in which nothing was measured stays blank.
#[component]
pub fn Plot<'a>(usage: &'a Usage, past: &'a [Point], period: SignedDuration) -> AnyView {
    let now = frame().now;
    let last = Point {
        at: usage.measured_at,
        bytes_used: usage.bytes_used,
        inodes_percent: 0.0,
        follows_gap: false,
    };
    // A sample stands until the next, so the last one before the period reaches into it.
    let first = past.partition_point(|it| now.duration_since(it.at) > period);
    let first = first.saturating_sub(past.get(first).is_some_and(|it| !it.follows_gap).into());
    let points: Vec<_> = past[first..]
        .iter()
        .chain(Some(&last).filter(|it| now.duration_since(it.at) <= period))
        .collect();
    let most = points.iter().map(|it| it.bytes_used).max();
    let top = most.unwrap_or(0).max(usage.bytes_total);
    let place = |it: &Point| {
        (
            WIDTH
                * (1.0
                    - now
                        .duration_since(it.at)
                        .div_duration_f64(period)
                        .clamp(0.0, 1.0)),
            100.0 * (1.0 - it.bytes_used as f64 / top as f64),
        )
    };
    let (mut line, mut area) = (String::new(), String::new());
    for stretch in points.chunk_by(|_, next| !next.follows_gap) {
        let corners: String = stretch
            .iter()
            .map(|it| place(it))
            .map(|(x, y)| format!(" {x:.0} {y:.1}"))
            .collect();
        let _ = write!(line, "M{corners}h.1");
        let _ = write!(area, "M{:.0} 100{corners}V100z", place(stretch[0]).0);
    }
    let label = match most {
        Some(most) => format!(
            "Use over the last {}: {} at most",
            span(period),
            bytes(most)
        ),
        None => format!("Nothing was measured in the last {}", span(period)),
    };
    view! {
        <svg class="plot" role="img" aria-label=label viewBox="0 0 1000 100" preserveAspectRatio="none">
            <path class="area" d=area />
            <path d=line />
        </svg>
    }
    .into_any()
}
