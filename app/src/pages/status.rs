//! The status page, which another site can frame, and the badges. Each is one small document that
//! loads nothing else.

use domain::history::Span;
use domain::view::{InstanceCounts, PluginStatus, StatusPage, Strip, Summary, Tally};
use domain::{Health, exact, span};
use jiff::{SignedDuration, Timestamp};
use leptos::prelude::*;

use crate::components::badge::{Badge, Icon};
use crate::components::maintenance::{MAX_MAINTENANCE, period_of_work};
use crate::components::shell::Head;
use crate::components::strip::HealthStrip;
use crate::components::text::or_muted;
use crate::frame::{Source, frame};
use crate::islands::Theme;

const STYLE: &str = concat!(
    include_str!("../../../style/theme.css"),
    include_str!("../../../style/status.css")
);
pub const LONGEST_PERIOD: SignedDuration = SignedDuration::from_hours(30 * 24);
const SCRIPT: &str = include_str!("../../../public/status.js");

/// The stretch of time that one column of health strips covers.
struct Period {
    name: &'static str,
    /// `None` for as long as the plugin has been known.
    length: Option<SignedDuration>,
    steps: usize,
}

/// These have steps of ten minutes, and of six hours.
const LIVE_PERIODS: [Period; 2] = [
    Period {
        name: "24 hours",
        length: Some(SignedDuration::from_hours(24)),
        steps: 144,
    },
    Period {
        name: "30 days",
        length: Some(LONGEST_PERIOD),
        steps: 120,
    },
];

/// A recording is minutes long, and would fill only one step of a day's strip.
const RECORDED_PERIOD: Period = Period {
    name: "Recorded",
    length: None,
    steps: 120,
};

fn is_recording() -> bool {
    matches!(frame().source, Source::Recording { .. })
}

/// `history` has the spans of each plugin, in the order of `status.lines`.
pub fn document(status: &StatusPage, history: &[Vec<Span>], theme: Theme, nonce: &str) -> AnyView {
    let headline = Summary::headline_for(status.verdict, status.has_mutes);
    let periods: &[_] = if is_recording() {
        &[RECORDED_PERIOD]
    } else {
        &LIVE_PERIODS
    };
    let rows: Vec<_> = status
        .lines
        .iter()
        .zip(history)
        .map(|(line, spans)| view! { <Row line spans periods /> })
        .collect();
    let table = (!rows.is_empty()).then(|| {
        let mut names = vec!["Plugin", "Health", "Controllers", "Nodes"];
        names.extend(periods.iter().map(|period| period.name));
        let headings = names
            .into_iter()
            .map(|name| view! { <th scope="col">{name}</th> })
            .collect_view();
        view! { <table><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table> }
    });
    let legend = table.is_some().then_some(" Hatched time is unknown.");
    let host_volumes = status.host_volumes.as_ref().map(host_volume_counts);
    let maintenance = status
        .maintenance
        .iter()
        .take(MAX_MAINTENANCE)
        .map(maintenance_line)
        .collect_view();
    let content =
        view! { {maintenance}{table}{host_volumes}<p class="muted">{freshness()}{legend}</p> }
            .into_any();
    html_document(headline, status.verdict, theme, nonce, content)
}

fn maintenance_line(&(start, until): &(Timestamp, Timestamp)) -> AnyView {
    let lead = if start <= frame().now {
        "Maintenance"
    } else {
        "Planned maintenance"
    };
    view! { <p class="maintenance"><strong>{lead}</strong>" "{period_of_work(start, until)}"."</p> }
        .into_any()
}

fn host_volume_counts(tally: &Tally) -> AnyView {
    let counts = tally
        .by_health
        .iter()
        .filter(|(_, number)| **number > 0)
        .map(|(health, number)| {
            view! { " "<Badge tone=*health word=format!("{number} {health}") /> }
        });
    view! { <p id="host-volumes"><strong>"Host volumes"</strong>{counts.collect_view()}</p> }
        .into_any()
}

/// Says how old the data is.
fn freshness() -> String {
    let frame = frame();
    match frame.observed_at {
        None if frame.view.is_blank() => "Nomad has not answered yet.".into(),
        None => "Nomad is still being read.".into(),
        Some(at) if is_recording() => format!("A recording from {}.", exact(at)),
        Some(at) if frame.view.stale => {
            format!(
                "Nomad last answered {} ago.",
                span(frame.now.duration_since(at))
            )
        }
        Some(at) => format!("As of {}.", exact(at)),
    }
}

/// An error in place of the status page. It refreshes itself as that does, so it recovers
/// unattended.
pub fn problem(detail: &str, nonce: &str) -> String {
    let why = view! { <p role="alert">{detail.to_owned()}</p> }.into_any();
    let html = Owner::new().with(|| {
        html_document(
            Summary::headline_for(Health::Unknown, false),
            Health::Unknown,
            Theme::System,
            nonce,
            why,
        )
        .to_html()
    });
    crate::without_markers(&html)
}

fn html_document(
    headline: &'static str,
    verdict: Health,
    theme: Theme,
    nonce: &str,
    content: AnyView,
) -> AnyView {
    view! {
        <!DOCTYPE html>
        <html lang="en" data-theme=theme.name()>
            <Head title=headline>
                <link rel="icon" href="data:," />
                <style inner_html=STYLE></style>
                <script nonce=nonce.to_owned() inner_html=SCRIPT></script>
                <noscript inner_html=r#"<meta http-equiv="refresh" content="2">"#></noscript>
            </Head>
            <body data-status>
                <main aria-label="Storage"><h1 data-health=verdict.to_string()><Icon tone=verdict />{headline}</h1>{content}</main>
                <aside data-health="unknown">
                    <span class="lost">"Storage health is unknown: csiwatch does not answer."</span>
                    <span class="old">"Storage health is unknown: this view is over 15 seconds old. In a sandbox it cannot refresh itself, so the page around it must."</span>
                </aside>
            </body>
        </html>
    }
    .into_any()
}

#[component]
fn Row<'a>(line: &'a PluginStatus, spans: &'a [Span], periods: &'a [Period]) -> AnyView {
    let strip = |column: &Period| {
        let period = column
            .length
            .unwrap_or_else(|| Strip::known_for(spans, frame().now));
        let name = &column.name.to_lowercase();
        view! { <td data-name=column.name><HealthStrip name spans period steps=column.steps /></td> }
    };
    view! {
        <tr>
            <th scope="row">{line.plugin.id.to_string()}</th>
            <td><Badge tone=line.health word=line.health.to_string() /></td>
            <td>{or_muted(line.controllers.map(|counts| view! { <Figures counts /> }), "not required")}</td>
            <td><Figures counts=line.nodes /></td>
            {periods.iter().map(strip).collect_view()}
        </tr>
    }
    .into_any()
}

#[component]
fn Figures(counts: InstanceCounts) -> AnyView {
    let text = match counts.figures {
        Some((healthy, expected)) => format!("{healthy}/{expected}"),
        None => "?".into(),
    };
    view! { <span class="count" data-health=counts.health.to_string()>{text}</span> }.into_any()
}

fn badge_text(line: &PluginStatus) -> String {
    let mut text = line.health.to_string();
    if !matches!(line.health, Health::Unknown | Health::Stopped)
        && let Some((healthy, expected)) = line.nodes.figures
    {
        text += &format!(" {healthy}/{expected}");
    }
    if is_recording() {
        text += " in a recording";
    }
    text
}

/// An image cannot use the stylesheet, so these repeat the colours of the light theme.
fn badge_colour(health: Health) -> &'static str {
    match health {
        _ if is_recording() => "#586274",
        Health::Healthy => "#11703f",
        Health::Degraded => "#875200",
        Health::Down => "#b8232b",
        Health::Unknown => "#6541b8",
        Health::Stopped => "#586274",
    }
}

/// In pixels, with padding. The font is monospaced, so only wide East Asian characters differ.
fn text_width(text: &str) -> usize {
    let tenths: usize = text
        .chars()
        .map(|c| if c < '\u{1100}' { 67 } else { 115 })
        .sum();
    tenths / 10 + 14
}

/// An SVG image.
pub fn badge(line: &PluginStatus) -> impl IntoView + use<> {
    // XML forbids these characters.
    let name = line.plugin.id.replace(
        |c: char| c.is_control() || ('\u{fffe}'..='\u{ffff}').contains(&c),
        "\u{fffd}",
    );
    let state = badge_text(line);
    let colour = badge_colour(line.health);
    let (left, right) = (text_width(&name), text_width(&state));
    let label = format!("{name}: {state}");
    view! {
        <svg xmlns="http://www.w3.org/2000/svg" width=left + right height="20" role="img" aria-label=label>
            <rect width=left + right height="20" rx="4" fill="#353c4a" />
            <path d=format!("M{left} 0h{}a4 4 0 0 1 4 4v12a4 4 0 0 1-4 4H{left}z", right - 4) fill=colour />
            <g fill="#fff" font-family="ui-monospace,Menlo,'DejaVu Sans Mono',monospace" font-size="11" text-anchor="middle">
                <text x=left / 2 y="14">{name}</text>
                <text x=left + right / 2 y="14">{state}</text>
            </g>
        </svg>
    }
}
