//! An object's past along one axis of time: a volume's usage, and rows of bars for its health, its
//! holders and the actions on it.

use domain::view::storage::usage_of;
use domain::view::{Bar, TimelineChart};
use domain::{HasPage, Ref, Tone, bytes, span};
use jiff::SignedDuration;
use leptos::prelude::*;

use super::layout::Card;
use super::space::{UsagePlot, top_of_plot};
use super::text::clock_time;
use super::time_axis::TimeAxis;
use crate::frame::{frame, href};
use crate::page::Past;

/// Each value of the `period` parameter that has a button, and its length in hours.
const PERIODS: [(&str, i64); 4] = [("1h", 1), ("24h", 24), ("7d", 168), ("30d", 720)];
const TICKS: u32 = 4;

#[component]
pub fn OverTime<'a>(object: &'a Ref, past: &'a Past) -> AnyView {
    let Some(TimelineChart {
        period,
        health,
        holders,
        actions,
    }) = &past.chart
    else {
        return ().into_any();
    };
    let (frame, period) = (frame(), *period);
    let periods = PERIODS.map(|(value, hours)| {
        let route = format!("{}?period={value}", object.path());
        let is_shown = period == SignedDuration::from_hours(hours);
        view! { <a class="button quiet small" href=href(route) aria-current=is_shown.then_some("true")>{value}</a> }
    });
    let usage = usage_of(&frame.view, object);
    let plot = usage.map(|usage| {
        view! { <span data-key="top">{bytes(top_of_plot(usage, &past.usage, period))}</span><UsagePlot usage past=&past.usage period /> }
    });
    let holders = holders
        .iter()
        .enumerate()
        .map(|(row, bars)| view! { <BarRow name="Holder" row bars period /> })
        .collect_view();
    let title = &format!("Last {}", span(period));
    let tick = |number| {
        let at = frame.now - period.mul_f64(1.0 - f64::from(number) / f64::from(TICKS));
        view! { <span>{if number == TICKS { "now".into() } else { clock_time(at, period.as_mins() < 10) }}</span> }
    };
    view! {
        <Card title label="Over time" aside=view! { <nav class="flex" aria-label="Period">{periods}</nav> }.into_any()>
            <div class="lanes">
                {plot}
                <BarRow name="Health" row=0 bars=health period />
                {holders}
                {(!actions.is_empty()).then(|| view! { <BarRow name="Actions" row=0 bars=actions period /> })}
                <span data-key="zone">"UTC"</span>
                <div class="flex justify-between" data-key="axis">{(0..=TICKS).map(tick).collect_view()}</div>
            </div>
        </Card>
    }
    .into_any()
}

/// `row` counts the rows that have the same name. Only the first of them shows it.
#[component]
fn BarRow<'a>(name: &'static str, row: usize, bars: &'a [Bar], period: SignedDuration) -> AnyView {
    let axis = TimeAxis::last(period);
    let is_health = name == "Health";
    let label = if is_health {
        "Health. Hatched time is unknown."
    } else {
        name
    };
    view! {
        <span data-key=format!("{name}{row}")>{if row == 0 { name } else { "" }}</span>
        <svg class="lane" role="group" aria-label=label data-key=format!("{name}{row}") data-hatched=is_health>
            {bars.iter().map(|it| bar(it, &axis, is_health)).collect_view()}
        </svg>
    }
    .into_any()
}

fn bar(bar: &Bar, axis: &TimeAxis, is_health: bool) -> AnyView {
    let from = 100.0 * axis.fraction(bar.from);
    let to = 100.0 * axis.fraction(bar.to);
    // A bar for a short time must still be wide enough to see and to click.
    let width = (to - from).max(0.8);
    let x = from.min(100.0 - width);
    let title = format!(
        "{}, from {} to {} UTC",
        bar.label,
        clock_time(bar.from, true),
        clock_time(bar.to, true)
    );
    // A worse health has a taller bar, so that colour is not the only signal.
    let (y, height) = match bar.tone {
        Tone::Good | Tone::Neutral if is_health => ("30%", "40%"),
        Tone::Warning if is_health => ("15%", "70%"),
        _ => ("0", "100%"),
    };
    let label = (!is_health).then(|| view! { <text x="6" y="14">{bar.label.clone()}</text> });
    view! {
        <a href=href(&bar.path) data-tone=bar.tone.to_string()>
            <title>{title}</title>
            <svg x=format!("{x:.1}%") width=format!("{width:.1}%")><rect y=y width="100%" height=height rx="3" />{label}</svg>
        </a>
    }
    .into_any()
}
