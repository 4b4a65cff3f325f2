//! An object's past along one axis of time: a volume's use, and lanes for health, holders and actions.

use domain::view::{Bar, Lanes};
use domain::{HasPage, Ref, Tone, bytes, span};
use jiff::{SignedDuration, Timestamp};
use leptos::prelude::*;

use super::layout::Card;
use super::space::Plot;
use super::text::clock_time;
use crate::frame::{frame, href};
use crate::page::Past;

const PERIODS: [(&str, i64); 4] = [("1h", 1), ("24h", 24), ("7d", 168), ("30d", 720)];
const TICKS: u32 = 4;

#[component]
pub fn OverTime<'a>(object: &'a Ref, past: &'a Past) -> AnyView {
    let Some(Lanes {
        period,
        health,
        holders,
        actions,
    }) = &past.lanes
    else {
        return ().into_any();
    };
    let (frame, period) = (frame(), *period);
    let periods = PERIODS.map(|(value, hours)| {
        let (route, is_shown) =
            (format!("{}?period={value}", object.path()), period == SignedDuration::from_hours(hours));
        view! { <a class="button quiet small" href=href(route) aria-current=is_shown.then_some("true")>{value}</a> }
    });
    let plot = frame.view.volumes.get(object).and_then(|it| it.usage.as_deref()).map(|usage| {
        view! { <span data-key="top">{bytes(usage.bytes_total)}</span><Plot usage past=&past.usage period /> }
    });
    let holders = holders
        .iter()
        .enumerate()
        .map(|(row, bars)| view! { <Lane name="Holder" row bars period /> })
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
                <Lane name="Health" row=0 bars=health period />
                {holders}
                {(!actions.is_empty()).then(|| view! { <Lane name="Actions" row=0 bars=actions period /> })}
                <span data-key="zone">"UTC"</span>
                <div class="flex justify-between" data-key="axis">{(0..=TICKS).map(tick).collect_view()}</div>
            </div>
        </Card>
    }
    .into_any()
}

#[component]
fn Lane<'a>(name: &'static str, row: usize, bars: &'a [Bar], period: SignedDuration) -> AnyView {
    let (now, is_health) = (frame().now, name == "Health");
    let percent = |at: Timestamp| {
        100.0 * (1.0 - now.duration_since(at).div_duration_f64(period)).clamp(0.0, 1.0)
    };
    let bar = |it: &Bar| {
        let width = (percent(it.to) - percent(it.from)).max(0.8);
        let (x, width) = (
            format!("{:.1}%", percent(it.from).min(100.0 - width)),
            format!("{width:.1}%"),
        );
        let title = format!(
            "{}, from {} to {} UTC",
            it.label,
            clock_time(it.from, true),
            clock_time(it.to, true)
        );
        // Worse is taller, so that colour is not all that tells.
        let (y, height) = match it.tone {
            Tone::Good | Tone::Neutral if is_health => ("30%", "40%"),
            Tone::Warning if is_health => ("15%", "70%"),
            _ => ("0", "100%"),
        };
        let label = (!is_health).then(|| view! { <text x="6" y="14">{it.label.clone()}</text> });
        view! {
            <a href=href(&it.path) data-tone=it.tone.to_string()>
                <title>{title}</title>
                <svg x=x width=width><rect y=y width="100%" height=height rx="3" />{label}</svg>
            </a>
        }
    };
    let label = if is_health {
        "Health. Hatched time is unknown."
    } else {
        name
    };
    view! {
        <span data-key=format!("{name}{row}")>{if row == 0 { name } else { "" }}</span>
        <svg class="lane" role="group" aria-label=label data-key=format!("{name}{row}") data-hatched=is_health>
            {bars.iter().map(bar).collect_view()}
        </svg>
    }
    .into_any()
}
