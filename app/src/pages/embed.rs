//! Previews of the status page and the badges, with what to paste.

use domain::escape;
use domain::state::PluginReport;
use leptos::prelude::*;

use crate::components::layout::{Empty, Heading, Panel, Section};
use crate::components::paging::paged;
use crate::components::text::{Code, Command};
use crate::frame::{frame, href};
use crate::page::Page;

/// `site` is the dashboard's URL as other sites must write it. `why_not` is the reason that the
/// status page is not served, if it is not.
pub fn page(site: &str, why_not: Option<&'static str>) -> Page {
    let parts = match why_not {
        Some(why) => view! { <Empty title="Not served">{why}</Empty> }.into_any(),
        None => view! { <StatusPreview site /><Badges site /> }.into_any(),
    };
    let about = "For a wiki, a portal or Grafana. They need no sign-in, and show only plugins' names and counts.";
    Page::new(
        "Embed",
        "",
        view! { <Heading title="Embed" about />{parts} },
    )
}

#[component]
fn StatusPreview<'a>(site: &'a str) -> AnyView {
    let frame = frame();
    let has_host_volumes = frame.view.summary.counted_host_volumes.total > 0;
    let height = 120 + 35 * (frame.view.plugins.len() + usize::from(has_host_volumes));
    let preview = href(format!("/status?theme={}", frame.theme.name()));
    let snippet = format!(
        r#"<iframe src="{site}/status" title="CSI storage" width="720" height="{height}" style="border:0"></iframe>"#
    );
    view! {
        <Section title="Status page">
            <Panel>
                <iframe class="card w-full max-w-3xl" title="Preview of the status page" height=height src=preview></iframe>
                <Command text=&snippet />
                <p class="muted">
                    "Add "<Code text="?plugin=ID" />" for some plugins only, and "<Code text="?theme=dark" />" or "
                    <Code text="light" />" to match the page around it. "
                    <a href=href("/status")>"Open it alone"</a>" for a wall screen."
                </p>
            </Panel>
        </Section>
    }
    .into_any()
}

#[component]
fn Badges<'a>(site: &'a str) -> AnyView {
    let view = &frame().view;
    let plugins: Vec<_> = view.plugins.iter().collect();
    if plugins.is_empty() {
        return ().into_any();
    }
    let rows = |shown: &[&PluginReport], _| view! { <ul class="card panel badges">{shown.iter().map(|it| badge_row(site, it)).collect_view()}</ul> };
    view! { <Section title="Badges">{paged("Badges", &plugins, 20, rows)}</Section> }.into_any()
}

fn badge_row(site: &str, plugin: &PluginReport) -> AnyView {
    let route = format!("/badge/{}.svg", escape(&plugin.this.id));
    let snippet = format!("![CSI health]({site}{route})");
    // The query string changes with the plugin's state, so a live update loads the image again.
    let preview = href(format!(
        "{route}?{}-{}-{}",
        plugin.health, plugin.nodes.healthy, plugin.nodes.expected
    ));
    view! {
        <li data-key=route>
            <span class="verified"><img src=preview height="20" alt=format!("Badge of {}", plugin.this) /></span>
            <Command text=&snippet />
        </li>
    }
    .into_any()
}
