//! A compact page for another site to frame, and a badge. Each is one small document, with no script and no asset.

use domain::history::Span;
use domain::{Board, Counts, Health, Line, Summary, span};
use jiff::SignedDuration;
use leptos::prelude::*;

use crate::components::shell::head;
use crate::components::text::exact;
use crate::components::{badge, each, strip};
use crate::frame::{Source, frame};
use crate::islands::Theme;

const STYLE: &str = concat!(include_str!("../../../style/theme.css"), include_str!("../../../style/status.css"));
/// Steps of ten minutes, and of six hours.
const PERIODS: [(&str, SignedDuration, usize); 2] =
    [("24 hours", SignedDuration::from_hours(24), 144), ("30 days", SignedDuration::from_hours(30 * 24), 120)];

/// `history` has the spans of each of the board's lines.
pub fn document(board: &Board, history: &[Vec<Span>], theme: Theme) -> impl IntoView + use<> {
    let frame = frame();
    let headline = Summary::headline_for(board.verdict, board.has_mutes);
    let rows = each(board.lines.iter().zip(history), |(line, spans)| {
        let strips = each(PERIODS, |(name, period, steps)| {
            view! { <td>{strip::draw(name, spans, period, steps)}</td> }.into_any()
        });
        let controllers =
            line.controllers.map_or_else(|| view! { <span class="muted">"not required"</span> }.into_any(), figures);
        view! {
            <tr>
                <th scope="row">{line.plugin.id.to_string()}</th>
                <td>{badge::labelled(line.health, line.health)}</td>
                <td>{controllers}</td>
                <td>{figures(line.nodes)}</td>
                {strips}
            </tr>
        }
        .into_any()
    });
    let table = (!rows.is_empty()).then(|| {
        let names = ["Plugin", "Health", "Controllers", "Nodes", PERIODS[0].0, PERIODS[1].0];
        let headings = each(names, |name| view! { <th scope="col">{name}</th> }.into_any());
        view! { <table><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table> }
    });
    let age = match (&frame.source, frame.observed_at) {
        (_, None) => "Nomad has not answered yet.".into(),
        (Source::Recording, Some(at)) => format!("A recording from {}.", exact(at)),
        (_, Some(at)) if frame.view.stale => format!("Nomad last answered {} ago.", span(frame.now.duration_since(at))),
        (_, Some(at)) => format!("As of {}.", exact(at)),
    };
    let legend = table.is_some().then_some(" Hatched time is unknown.");
    let own = view! { <link rel="icon" href="data:," /><style inner_html=STYLE></style> };
    view! {
        <!DOCTYPE html>
        <html lang="en" data-theme=theme.name()>
            {head(headline, own)}
            <body>
                <main aria-label="CSI storage">
                    <h1 data-health=board.verdict.to_string()>{badge::icon(board.verdict)}{headline}</h1>
                    {table}
                    <p class="muted">{age}{legend}</p>
                </main>
                <aside data-health="unknown">"Storage health is unknown: this page has stopped refreshing."</aside>
            </body>
        </html>
    }
}

fn figures(counts: Counts) -> AnyView {
    let text = counts.figures.map_or("?".into(), |(healthy, expected)| format!("{healthy}/{expected}"));
    view! { <span class="count" data-health=counts.health.to_string()>{text}</span> }.into_any()
}

/// It is XML, so it has no optional parts: Leptos marks those in a way that only HTML allows.
pub fn badge(line: &Line) -> impl IntoView + use<> {
    let name = line.plugin.id.replace(|c: char| c.is_control() || ('\u{fffe}'..='\u{ffff}').contains(&c), "\u{fffd}");
    let counts = line.nodes.figures.filter(|_| !matches!(line.health, Health::Unknown | Health::Stopped));
    let state =
        counts.map_or(line.health.to_string(), |(healthy, expected)| format!("{} {healthy}/{expected}", line.health));
    // An image cannot use the theme. These are its light colours.
    let colour = match line.health {
        Health::Healthy => "#11703f",
        Health::Degraded => "#875200",
        Health::Down => "#b8232b",
        Health::Unknown => "#6541b8",
        Health::Stopped => "#586274",
    };
    // In a monospaced font, the width is known without measuring.
    let width = |text: &str| text.chars().map(|c| if c < '\u{1100}' { 67 } else { 115 }).sum::<usize>() / 10 + 14;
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
