//! A compact page for another site to frame, and a badge. Each is one small document, with no asset.

use domain::history::Span;
use domain::view::{Board, Counts, Line, Strip, Summary};
use domain::{Health, exact, span};
use jiff::SignedDuration;
use leptos::prelude::*;

use crate::components::badge::{Badge, Icon};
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
/// Steps of ten minutes, and of six hours.
const PERIODS: [Period; 2] = [
    ("24 hours", Some(SignedDuration::from_hours(24)), 144),
    ("30 days", Some(LONGEST_PERIOD), 120),
];
const SCRIPT: &str = include_str!("../../../public/status.js");

/// Its name, its length unless that is all that is known, and its steps.
type Period = (&'static str, Option<SignedDuration>, usize);

fn is_recording() -> bool {
    matches!(frame().source, Source::Recording { .. })
}

/// `history` has the spans of each of the board's lines.
pub fn document(board: &Board, history: &[Vec<Span>], theme: Theme, nonce: &str) -> AnyView {
    let frame = frame();
    let headline = Summary::headline_for(board.verdict, board.has_mutes);
    // A recording is minutes long, and would be one step of a day's strip.
    let periods: &[_] = if is_recording() {
        &[("Recorded", None, 120)]
    } else {
        &PERIODS
    };
    let rows: Vec<_> = board
        .lines
        .iter()
        .zip(history)
        .map(|(line, spans)| view! { <Row line spans periods /> })
        .collect();
    let table = (!rows.is_empty()).then(|| {
        let names = ["Plugin", "Health", "Controllers", "Nodes"]
            .into_iter()
            .chain(periods.iter().map(|it| it.0));
        let headings = names
            .map(|name| view! { <th scope="col">{name}</th> })
            .collect_view();
        view! { <table><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table> }
    });
    let age = match (&frame.source, frame.observed_at) {
        (_, None) if frame.view.is_blank() => "Nomad has not answered yet.".into(),
        (_, None) => "Nomad is still being read.".into(),
        (Source::Recording { .. }, Some(at)) => format!("A recording from {}.", exact(at)),
        (_, Some(at)) if frame.view.stale => format!(
            "Nomad last answered {} ago.",
            span(frame.now.duration_since(at))
        ),
        (_, Some(at)) => format!("As of {}.", exact(at)),
    };
    let legend = table.is_some().then_some(" Hatched time is unknown.");
    framed(
        headline,
        board.verdict,
        theme,
        nonce,
        view! { {table}<p class="muted">{age}{legend}</p> }.into_any(),
    )
}

/// It keeps trying, like the page that it stands in for.
pub fn problem(detail: &str, nonce: &str) -> String {
    let why = view! { <p role="alert">{detail.to_owned()}</p> }.into_any();
    Owner::new().with(|| {
        framed(
            Summary::headline_for(Health::Unknown, false),
            Health::Unknown,
            Theme::System,
            nonce,
            why,
        )
        .to_html()
    })
}

fn framed(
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
                <main aria-label="CSI storage"><h1 data-health=verdict.to_string()><Icon tone=verdict />{headline}</h1>{content}</main>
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
fn Row<'a>(line: &'a Line, spans: &'a [Span], periods: &'a [Period]) -> AnyView {
    let strip = |&(name, period, steps): &Period| {
        let (period, lower) = (
            period.unwrap_or_else(|| Strip::known_for(spans, frame().now)),
            &name.to_lowercase(),
        );
        view! { <td data-name=name><HealthStrip name=lower spans period steps /></td> }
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
fn Figures(counts: Counts) -> AnyView {
    let text = counts.figures.map_or("?".into(), |(healthy, expected)| {
        format!("{healthy}/{expected}")
    });
    view! { <span class="count" data-health=counts.health.to_string()>{text}</span> }.into_any()
}

/// It is XML, so it has no optional parts: Leptos marks those in a way that only HTML allows.
pub fn badge(line: &Line) -> impl IntoView + use<> {
    let name = line.plugin.id.replace(
        |c: char| c.is_control() || ('\u{fffe}'..='\u{ffff}').contains(&c),
        "\u{fffd}",
    );
    let counts = line
        .nodes
        .figures
        .filter(|_| !matches!(line.health, Health::Unknown | Health::Stopped));
    let state = counts.map_or(line.health.to_string(), |(healthy, expected)| {
        format!("{} {healthy}/{expected}", line.health)
    });
    let state = if is_recording() {
        format!("{state} in a recording")
    } else {
        state
    };
    // An image cannot use the theme. These are its light colours.
    let colour = match line.health {
        _ if is_recording() => "#586274",
        Health::Healthy => "#11703f",
        Health::Degraded => "#875200",
        Health::Down => "#b8232b",
        Health::Unknown => "#6541b8",
        Health::Stopped => "#586274",
    };
    // In a monospaced font, the width is known without measuring.
    let width = |text: &str| {
        text.chars()
            .map(|c| if c < '\u{1100}' { 67 } else { 115 })
            .sum::<usize>()
            / 10
            + 14
    };
    let (left, right, label) = (width(&name), width(&state), format!("{name}: {state}"));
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
