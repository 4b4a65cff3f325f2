//! A volume's throughput and latency, now and over time, and the volumes that rank highest by each.

use std::fmt::Write;

use domain::facts::Io;
use domain::survey::IoPoint;
use domain::view::storage::top_by_io;
use domain::{HasPage, Ref, latency, rate, span};
use jiff::{SignedDuration, Timestamp};
use leptos::prelude::*;

use super::layout::Card;
use super::text::{Ago, Links, clock_time};
use super::time_axis::{PLOT_WIDTH, TimeAxis};
use crate::frame::frame;

const SHORTEST_PERIOD: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_PERIOD: SignedDuration = SignedDuration::from_hours(24);
const MAX_RANKED: usize = 3;

/// Gives the value of one line of a plot. Latency has no value while the disk is idle.
type Series = fn(&Io) -> Option<f64>;

#[component]
pub fn IoCard<'a>(io: Option<&'a Io>, past: &'a [IoPoint]) -> AnyView {
    let Some(first) = past.first() else {
        return ().into_any();
    };
    let now = frame().now;
    let period = now
        .duration_since(first.io.measured_at)
        .clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
    let note = match io {
        Some(io) => view! { "Seen on the host "<Ago at=io.measured_at />"." }.into_any(),
        None => "No probe measures it now.".into_any(),
    };
    let shared = first.io.shared.then_some(
        " Its device has more than this volume on it, and these figures are of all of that.",
    );
    let throughput: &[Series] = &[
        |it| Some(it.read_bytes_per_second),
        |it| Some(it.write_bytes_per_second),
    ];
    let latency_series: &[Series] = &[|it| it.latency_seconds];
    view! {
        <Card title="I/O" aside=view! { <span class="muted small-print">{format!("Last {}", span(period))}</span> }.into_any()>
            {io.map(|io| view! { <CurrentIo io /> })}
            <div class="lanes io">
                <IoPlot name="Throughput" lines=throughput format_value=rate past period />
                <IoPlot name="Latency" lines=latency_series format_value=latency past period />
                <span>"UTC"</span>
                <div class="flex justify-between"><span>{clock_time(now - period, false)}</span><span>"now"</span></div>
            </div>
            <p class="muted">{note}{shared}</p>
        </Card>
    }
    .into_any()
}

#[component]
fn CurrentIo<'a>(io: &'a Io) -> AnyView {
    let figure = |name: &'static str, value: String, requests: Option<f64>| {
        let requests = requests.map(
            |it| view! { " "<span class="muted small-print">{format!("{it:.0} a second")}</span> },
        );
        view! { <div data-key=name><dt>{name}</dt><dd><strong>{value}</strong>{requests}</dd></div> }
    };
    view! {
        <dl class="io-now">
            {figure("Reads", rate(io.read_bytes_per_second), Some(io.reads_per_second))}
            {figure("Writes", rate(io.write_bytes_per_second), Some(io.writes_per_second))}
            {figure("Latency", io.latency_seconds.map_or("idle".into(), latency), None)}
        </dl>
    }
    .into_any()
}

#[component]
fn IoPlot<'a>(
    name: &'static str,
    lines: &'a [Series],
    format_value: fn(f64) -> String,
    past: &'a [IoPoint],
    period: SignedDuration,
) -> AnyView {
    let values = lines
        .iter()
        .flat_map(|line| past.iter().filter_map(|point| line(&point.io)));
    let top = values.fold(0.0, f64::max);
    let label = format!(
        "{name} over the last {}: {} at most",
        span(period),
        format_value(top)
    );
    let paths = lines
        .iter()
        .map(|line| view! { <path d=step_path(past, *line, top, period) /> })
        .collect_view();
    view! {
        <span>{format_value(top)}<br />{name}</span>
        <svg class="plot" data-key=name role="img" aria-label=label viewBox="0 0 1000 100" preserveAspectRatio="none">{paths}</svg>
    }
    .into_any()
}

/// An SVG path that is level for the time that each average covers. Time in which nothing was
/// measured stays blank.
fn step_path(past: &[IoPoint], series: Series, top: f64, period: SignedDuration) -> String {
    let axis = TimeAxis::last(period);
    let x = |at: Timestamp| PLOT_WIDTH * axis.fraction(at);
    let mut path = String::new();
    let mut drawn_until = None;
    for point in past {
        let Some(value) = series(&point.io) else {
            continue;
        };
        let y = 100.0 * (1.0 - value / top.max(f64::MIN_POSITIVE));
        let start = point.io.measured_at;
        let end = start
            .saturating_add(SignedDuration::from_secs(point.seconds.into()))
            .unwrap_or(start);
        let joins_previous = drawn_until
            .is_some_and(|until| start.duration_since(until) < SignedDuration::from_mins(1));
        let _ = if joins_previous {
            write!(path, "H{:.0}V{y:.1}H{:.0}", x(start), x(end))
        } else {
            write!(path, "M{:.0} {y:.1}H{:.0}", x(start), x(end))
        };
        drawn_until = Some(end);
    }
    path
}

#[component]
pub fn BusiestAndSlowest() -> AnyView {
    let busiest = ranking("Busiest volumes", Io::bytes_per_second, rate);
    let slowest = ranking(
        "Slowest volumes",
        |io| io.latency_seconds.unwrap_or_default(),
        latency,
    );
    view! { {busiest}{slowest} }.into_any()
}

fn ranking(
    title: &'static str,
    metric: fn(&Io) -> f64,
    format_value: fn(f64) -> String,
) -> AnyView {
    let view = &frame().view;
    let top = top_by_io(view, MAX_RANKED, metric);
    if top.is_empty() {
        return ().into_any();
    }
    let row = |(volume, io): (&Ref, &Io)| {
        let shared = io
            .shared
            .then(|| view! { <span class="muted small-print">"shared device "</span> });
        view! {
            <li data-key=volume.path()>
                <span><Links to=[volume] /></span>
                <span class="figure">{shared}{format_value(metric(io))}</span>
            </li>
        }
    };
    let rows = top.into_iter().map(row).collect_view();
    view! { <Card title><ul class="rows">{rows}</ul></Card> }.into_any()
}
