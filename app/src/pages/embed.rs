//! Previews of the status page and the badges, with what to paste.

use domain::escape;
use domain::report::PluginReport;
use leptos::prelude::*;

use super::Page;
use crate::components::detail::section;
use crate::components::each;
use crate::components::list::empty;
use crate::components::text::{code, command};
use crate::frame::{frame, href};

/// `site` is the dashboard's URL as other sites must spell it.
pub fn page(site: &str, why_not: Option<&str>) -> Page {
    let frame = frame();
    let plugins = &frame.view.plugins;
    let height = 120 + 35 * plugins.len();
    let snippet = format!(
        r#"<iframe src="{site}/status" title="CSI storage" width="720" height="{height}" style="border:0"></iframe>"#
    );
    let status = view! {
        <div class="card related grid gap-3">
            <iframe class="card preview" title="Preview of the status page" height=height src=href(format!("/status?theme={}", frame.theme.name()))></iframe>
            {command(&snippet)}
            <p class="muted">
                "Add "{code("?plugin=ID")}" for some plugins only, and "{code("?theme=dark")}" or "{code("light")}" to match the page around it. "
                <a href=href("/status")>"Open it alone"</a>" for a wall screen."
            </p>
        </div>
    };
    let badges = (!plugins.is_empty()).then(|| {
        section("Badges", view! { <ul class="card panel badges">{each(plugins.iter(), |it| badge(it, site))}</ul> })
    });
    let parts = why_not.map_or_else(
        || view! { {section("Status page", status)} {badges} }.into_any(),
        |why| empty("Not served", why.to_owned()),
    );
    let body = view! {
        <header class="heading"><div><h1>"Embed"</h1><p class="muted">"For a wiki, a portal or Grafana. They need no sign-in, and show only plugins' names and counts."</p></div></header>
        {parts}
    };
    Page::new("Embed", "", body)
}

fn badge(plugin: &PluginReport, site: &str) -> AnyView {
    let route = format!("/badge/{}.svg", escape(&plugin.this.id));
    // The query makes a live update load it again.
    let shown = href(format!("{route}?{}-{}-{}", plugin.health, plugin.nodes.healthy, plugin.nodes.expected));
    let image = view! { <img src=shown height="20" alt=format!("Badge of {}", plugin.this) /> };
    view! { <li data-key=route.clone()><span class="verified">{image}</span>{command(&format!("![CSI health]({site}{route})"))}</li> }.into_any()
}
