//! How full a volume is: as a bar, as a card, and as a plot over time.

use std::fmt::Write;

use domain::facts::{Meter, Usage};
use domain::survey::Point;
use domain::view::{describe_usage, usage_forecast};
use domain::{Code, Ref, Tone, bytes, span};
use jiff::SignedDuration;
use leptos::prelude::*;

use super::layout::Card;
use super::text::Ago;
use super::time_axis::{PLOT_WIDTH, TimeAxis};
use crate::frame::frame;

/// The bar takes its colour from the `volume-filling` finding, so that the two cannot disagree.
fn tone(volume: &Ref) -> Tone {
    let view = &frame().view;
    view.findings_touching(volume)
        .into_iter()
        .find(|it| it.code == Code::VolumeFilling)
        .map_or(Tone::Neutral, |it| it.severity.into())
}

#[component]
pub fn UsageBar<'a>(volume: &'a Ref, usage: &'a Usage) -> AnyView {
    let percent = usage.percent();
    let of = if usage.inodes_percent > 100.0 * usage.bytes_share() {
        " of inodes"
    } else {
        ""
    };
    view! {
        <span class="use" data-tone=tone(volume).to_string() title=describe_usage(usage)>
            <svg viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true"><rect width=percent height="1" /></svg>
            <span>{format!("{percent}%{of}")}</span>
        </span>
    }
    .into_any()
}

#[component]
pub fn SpaceCard<'a>(volume: &'a Ref, usage: &'a Usage) -> AnyView {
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
            <UsageBar volume usage />
            {left.is_none().then(|| view! { <p class="muted" data-key="outlook">{usage_forecast(usage, frame().now)}</p> })}
            <p class="muted">{format!("Inodes: {}%. {source}", usage.inodes_percent.ceil())}<Ago at=usage.measured_at />"."{shared}</p>
        </Card>
    }
    .into_any()
}

/// A plot of the last day, or of as much of it as is known.
#[component]
pub fn UsageTrend<'a>(usage: &'a Usage, past: &'a [Point]) -> AnyView {
    let known_for = past.first().map_or(SignedDuration::ZERO, |first| {
        frame().now.duration_since(first.at)
    });
    view! { <UsagePlot usage past period=known_for.clamp(SignedDuration::from_mins(1), SignedDuration::from_hours(24)) /> }
        .into_any()
}

/// The stored samples that fall in the period, and then the latest measurement.
fn points_in_period(usage: &Usage, past: &[Point], period: SignedDuration) -> Vec<Point> {
    let now = frame().now;
    let mut first = past.partition_point(|it| now.duration_since(it.at) > period);
    // A sample holds until the next one, so the last sample before the period reaches into it.
    let is_measured_in_period = now.duration_since(usage.measured_at) <= period;
    if past
        .get(first)
        .map_or(is_measured_in_period, |it| !it.follows_gap)
    {
        first = first.saturating_sub(1);
    }
    let mut points = past[first..].to_vec();
    if is_measured_in_period {
        points.push(Point {
            at: usage.measured_at,
            bytes_used: usage.bytes_used,
            bytes_total: usage.bytes_total,
            inodes_percent: 0.0,
            follows_gap: false,
        });
    }
    points
}

/// The bytes at the top edge of a plot.
pub fn top_of_plot(usage: &Usage, past: &[Point], period: SignedDuration) -> u64 {
    let points = points_in_period(usage, past, period);
    points
        .iter()
        .map(|it| it.bytes_used.max(it.bytes_total))
        .fold(usage.bytes_total, u64::max)
}

/// Time in which nothing was measured stays blank.
#[component]
pub fn UsagePlot<'a>(usage: &'a Usage, past: &'a [Point], period: SignedDuration) -> AnyView {
    let points = points_in_period(usage, past, period);
    let peak = points.iter().map(|it| it.bytes_used).max();
    let top = top_of_plot(usage, past, period);
    let axis = TimeAxis::last(period);
    let x = |point: &Point| PLOT_WIDTH * axis.fraction(point.at);
    let mut line = String::new();
    let mut area = String::new();
    for unbroken in points.chunk_by(|_, next| !next.follows_gap) {
        let mut corners = String::new();
        for point in unbroken {
            let y = 100.0 * (1.0 - point.bytes_used as f64 / top as f64);
            let _ = write!(corners, " {:.0} {y:.1}", x(point));
        }
        // The short `h` stroke makes a lone point visible.
        let _ = write!(line, "M{corners}h.1");
        let _ = write!(area, "M{:.0} 100{corners}V100z", x(&unbroken[0]));
    }
    let mut label = match peak {
        Some(peak) => format!(
            "Use over the last {}: {} at most",
            span(period),
            bytes(peak)
        ),
        None => format!("Nothing was measured in the last {}", span(period)),
    };
    // The top edge stands for the size, so a line is drawn only if the size has changed.
    let mut size_line = None;
    if let Some(former) = points.iter().find(|it| it.bytes_total != usage.bytes_total) {
        let _ = write!(
            label,
            ". Its size went from {} to {}",
            bytes(former.bytes_total),
            bytes(usage.bytes_total)
        );
        let y = |point: &Point| 100.0 * (1.0 - point.bytes_total as f64 / top as f64);
        let mut steps = format!("M{:.0} {:.1}", x(&points[0]), y(&points[0]));
        for point in &points[1..] {
            let _ = write!(steps, "H{:.0}V{:.1}", x(point), y(point));
        }
        size_line = Some(view! { <path class="size" d=steps /> });
    }
    view! {
        <svg class="plot" role="img" aria-label=label viewBox="0 0 1000 100" preserveAspectRatio="none">
            <path class="area" d=area />
            <path d=line />
            {size_line}
        </svg>
    }
    .into_any()
}
