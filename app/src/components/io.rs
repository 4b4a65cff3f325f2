//! How hard a volume's disk is working, and was.

use std::fmt::Write;

use domain::facts::Io;
use domain::state::VolumeReport;
use domain::survey::IoPoint;
use domain::{HasPage, latency, rate, span};
use jiff::{SignedDuration, Timestamp};
use leptos::prelude::*;

use super::layout::Card;
use super::text::{Ago, Link, clock_time};
use crate::frame::frame;

const WIDTH: f64 = 1_000.0;
const SHORTEST: SignedDuration = SignedDuration::from_mins(10);
const LONGEST: SignedDuration = SignedDuration::from_hours(24);
const MOST_RANKED: usize = 3;

/// One figure of a plot. It has no value where nothing was asked of the disk.
type Line = fn(&Io) -> Option<f64>;

#[component]
pub fn IoCard<'a>(io: Option<&'a Io>, past: &'a [IoPoint]) -> AnyView {
    let Some(first) = past.first() else {
        return ().into_any();
    };
    let now = frame().now;
    let period = now
        .duration_since(first.io.measured_at)
        .clamp(SHORTEST, LONGEST);
    let note = match io {
        Some(io) => view! { "Seen on the host "<Ago at=io.measured_at />"." }.into_any(),
        None => "No probe measures it now.".into_any(),
    };
    let shared = first.io.shared.then_some(
        " Its device has more than this volume on it, and these figures are of all of that.",
    );
    let throughput: &[Line] = &[
        |it| Some(it.read_bytes_per_second),
        |it| Some(it.write_bytes_per_second),
    ];
    let time: &[Line] = &[|it| it.latency_seconds];
    view! {
        <Card title="I/O" aside=view! { <span class="muted small-print">{format!("Last {}", span(period))}</span> }.into_any()>
            {io.map(|io| view! { <Present io /> })}
            <div class="lanes io">
                <IoPlot name="Throughput" lines=throughput in_words=rate past period />
                <IoPlot name="Latency" lines=time in_words=latency past period />
                <span>"UTC"</span>
                <div class="flex justify-between"><span>{clock_time(now - period, false)}</span><span>"now"</span></div>
            </div>
            <p class="muted">{note}{shared}</p>
        </Card>
    }
    .into_any()
}

#[component]
fn Present<'a>(io: &'a Io) -> AnyView {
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
    lines: &'a [Line],
    in_words: fn(f64) -> String,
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
        in_words(top)
    );
    let paths = lines
        .iter()
        .map(|line| view! { <path d=steps(past, *line, top, period) /> })
        .collect_view();
    view! {
        <span>{in_words(top)}<br />{name}</span>
        <svg class="plot" data-key=name role="img" aria-label=label viewBox="0 0 1000 100" preserveAspectRatio="none">{paths}</svg>
    }
    .into_any()
}

/// Each mean is level for the time that it covers. Time in which nothing was measured stays blank.
fn steps(past: &[IoPoint], line: Line, top: f64, period: SignedDuration) -> String {
    let now = frame().now;
    let x = |at: Timestamp| {
        WIDTH
            * (1.0
                - now
                    .duration_since(at)
                    .div_duration_f64(period)
                    .clamp(0.0, 1.0))
    };
    let (mut path, mut drawn_until) = (String::new(), None);
    for point in past {
        let Some(value) = line(&point.io) else {
            continue;
        };
        let (start, y) = (
            point.io.measured_at,
            100.0 * (1.0 - value / top.max(f64::MIN_POSITIVE)),
        );
        let end = start
            .saturating_add(SignedDuration::from_secs(point.seconds.into()))
            .unwrap_or(start);
        let follows_on = drawn_until
            .is_some_and(|until| start.duration_since(until) < SignedDuration::from_mins(1));
        let _ = match follows_on {
            true => write!(path, "H{:.0}V{y:.1}H{:.0}", x(start), x(end)),
            false => write!(path, "M{:.0} {y:.1}H{:.0}", x(start), x(end)),
        };
        drawn_until = Some(end);
    }
    path
}

/// The busiest and the slowest volumes.
#[component]
pub fn IoRanks() -> AnyView {
    let rank = |title: &'static str, figure: fn(&Io) -> f64, in_words: fn(f64) -> String| {
        let row = |(volume, io): (&VolumeReport, &Io)| {
            view! {
                <li data-key=volume.this.path()>
                    <Link to=&volume.this />
                    <span class="figure">{io.shared.then(|| view! { <span class="muted small-print">"shared device "</span> })}{in_words(figure(io))}</span>
                </li>
            }
        };
        let rows: Vec<_> = frame()
            .view
            .most_by_io(MOST_RANKED, figure)
            .into_iter()
            .map(row)
            .collect();
        (!rows.is_empty()).then(|| view! { <Card title><ul class="rows">{rows}</ul></Card> })
    };
    let busiest = rank("Busiest volumes", Io::bytes_per_second, rate);
    let slowest = rank(
        "Slowest volumes",
        |io| io.latency_seconds.unwrap_or_default(),
        latency,
    );
    view! { {busiest}{slowest} }.into_any()
}
