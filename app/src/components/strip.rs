//! Health over a period, as a coloured bar on the status page.

use std::collections::BTreeMap;
use std::fmt::Write;

use domain::history::Span;
use domain::view::Strip;
use domain::{Health, span};
use jiff::SignedDuration;
use leptos::prelude::*;

use crate::frame::frame;

/// Draws one SVG path for each health, which keeps a strip to a few hundred bytes. Time in which
/// the health is unknown shows the bare track.
#[component]
pub fn HealthStrip<'a>(
    name: &'a str,
    spans: &'a [Span],
    period: SignedDuration,
    steps: usize,
) -> AnyView {
    let strip = Strip::of(spans, frame().now, period, steps);
    let mut paths = BTreeMap::<Health, String>::new();
    let mut start = 0;
    for equal_steps in strip.steps.chunk_by(PartialEq::eq) {
        let path = paths.entry(equal_steps[0]).or_default();
        let _ = write!(path, "M{start} 1h{}", equal_steps.len());
        start += equal_steps.len();
    }
    paths.remove(&Health::Unknown);
    let totals: Vec<_> = strip
        .totals
        .iter()
        .map(|(health, lasted)| format!("{health} {}", span(*lasted)))
        .collect();
    let paths = paths
        .into_iter()
        .map(|(health, d)| view! { <path data-health=health.to_string() d=d /> })
        .collect_view();
    view! {
        <div class="strip" role="img" title=format!("Last {name}: {}", totals.join(", "))>
            <svg viewBox=format!("0 0 {steps} 2") preserveAspectRatio="none">{paths}</svg>
        </div>
    }
    .into_any()
}
