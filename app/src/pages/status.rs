//! A compact page for another site to frame. It is one small document, with no script and no asset.

use domain::span;
use leptos::prelude::*;

use crate::components::text::exact;
use crate::components::{badge, each};
use crate::frame::{Source, frame};

const STYLE: &str = concat!(include_str!("../../../style/theme.css"), include_str!("../../../style/status.css"));

pub fn document() -> impl IntoView {
    let frame = frame();
    let summary = &frame.view.summary;
    let rows = each(frame.view.plugins.worst_first(), |plugin| {
        view! {
            <tr>
                <th scope="row">{plugin.this.id.clone()}</th>
                <td>{badge::health(plugin.health)}</td>
                <td>{badge::counts(&plugin.controllers)}</td>
                <td>{badge::counts(&plugin.nodes)}</td>
            </tr>
        }
        .into_any()
    });
    let table = (!rows.is_empty()).then(|| {
        let headings =
            each(["Plugin", "Health", "Controllers", "Nodes"], |name| view! { <th scope="col">{name}</th> }.into_any());
        view! { <table><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table> }
    });
    let age = match (&frame.source, frame.observed_at) {
        (_, None) => "Nomad has not answered yet".into(),
        (Source::Recording, Some(at)) => format!("A recording from {}", exact(at)),
        (_, Some(at)) if summary.stale => format!("Nomad last answered {} ago", span(frame.now.duration_since(at))),
        (_, Some(at)) => format!("As of {}", exact(at)),
    };
    view! {
        <!DOCTYPE html>
        <html lang="en" data-theme=frame.theme.name()>
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <title>{format!("{} · csiwatch", summary.headline())}</title>
                <link rel="icon" href="data:," />
                <style inner_html=STYLE></style>
            </head>
            <body>
                <main>
                    <h1 data-health=summary.health.to_string()>{badge::icon(summary.health)}{summary.headline()}</h1>
                    {table}
                    <p class="muted">{age}</p>
                </main>
            </body>
        </html>
    }
}
