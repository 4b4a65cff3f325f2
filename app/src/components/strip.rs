//! Health over a period, as a bar.

use std::collections::BTreeMap;
use std::fmt::Write;

use domain::history::Span;
use domain::view::Strip;
use domain::{Health, span};
use jiff::SignedDuration;
use leptos::prelude::*;

use crate::frame::frame;

/// One path for each health keeps it to a few hundred bytes. Unknown is the bare track.
#[component]
pub fn HealthStrip<'a>(
    name: &'a str,
    spans: &'a [Span],
    period: SignedDuration,
    steps: usize,
) -> AnyView {
    let strip = Strip::of(spans, frame().now, period, steps);
    let (mut paths, mut start) = (BTreeMap::<Health, String>::new(), 0);
    for run in strip.steps.chunk_by(PartialEq::eq) {
        let _ = write!(paths.entry(run[0]).or_default(), "M{start} 1h{}", run.len());
        start += run.len();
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
