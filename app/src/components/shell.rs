//! The document around every page: navigation, and how fresh the view is.

use domain::{Access, Health, span};
use leptos::prelude::*;

use super::notices::notices;
use super::text::exact;
use super::{badge, each};
use crate::frame::{Frame, Source, frame, href};
use crate::islands::{Jump, Live, Shortcuts, ThemeSwitch};
use crate::page::Page;

pub fn document(page: Page) -> impl IntoView {
    let frame = frame();
    let is_live = matches!(frame.source, Source::Live { .. }) && !frame.needs_sign_in;
    let live = is_live.then(|| view! { <Live events=href("/api/v1/events") /> });
    let reload =
        page.reloads.then(|| view! { <noscript inner_html=r#"<meta http-equiv="refresh" content="2">"#></noscript> });
    let assets = view! {
        <link rel="stylesheet" href=frame.asset("app.css") />
        <link rel="icon" href=frame.asset("icon.svg") />
        <script type="module" src=frame.asset("boot.js")></script>
        {reload}
    };
    view! {
        <!DOCTYPE html>
        <html lang="en" data-theme=frame.theme.name()>
            {head(&page.title, assets)}
            <body>
                {live}
                <div id="page" data-revision=frame.revision data-assets=frame.assets data-url=page.url.map(href)>
                    <div id="behind" class="app" inert=page.dialog.is_some()>
                        <a class="skip" href="#main">"Skip to content"</a>
                        {header(&frame, &page.section)}
                        <main id="main">
                            <div id="notices" class="notices">{notices(&frame)}</div>
                            {page.body}
                        </main>
                        {footer(&frame)}
                    </div>
                    {page.dialog}
                </div>
                <Shortcuts />
                <Jump page=href("/search") />
            </body>
        </html>
    }
}

pub fn head(title: &str, rest: impl IntoView + 'static) -> AnyView {
    view! {
        <head>
            <meta charset="utf-8" />
            <meta name="viewport" content="width=device-width, initial-scale=1" />
            <title>{format!("{title} · csiwatch")}</title>
            {rest}
        </head>
    }
    .into_any()
}

fn header(frame: &Frame, section: &str) -> AnyView {
    let summary = &frame.view.summary;
    let tabs = [
        ("/", "Overview", None),
        ("/findings", "Findings", None),
        ("/plugins", "Plugins", Some(&summary.plugins)),
        ("/volumes", "Volumes", Some(&summary.volumes)),
        ("/jobs", "Jobs", Some(&summary.jobs)),
        ("/allocations", "Allocations", Some(&summary.allocations)),
        ("/nodes", "Nodes", Some(&summary.nodes)),
        ("/audit", "Audit", None),
    ];
    let tabs = each(tabs, |(path, name, tally)| {
        let down = tally.map(|tally| tally.by_health[&Health::Down]).filter(|down| *down > 0);
        let down = down.map(|down| view! { <span class="tally" data-health="down">{down}<span class="hidden-text">" down"</span></span> });
        view! { <a href=href(path) aria-current=(path == section).then_some("page")>{name}{down}</a> }.into_any()
    });
    let freshness = match (&frame.source, frame.observed_at) {
        (Source::Recording, _) => badge::labelled(Health::Stopped, "Recording"),
        _ if frame.needs_sign_in => badge::labelled(Health::Stopped, "Signed out"),
        (_, None) => badge::labelled(Health::Unknown, "Connecting"),
        (_, Some(at)) if summary.stale => {
            badge::labelled(Health::Unknown, format!("{} old", span(frame.now.duration_since(at))))
        }
        (_, Some(_)) => badge::labelled(Health::Healthy, "Live"),
    };
    let theme = view! { <ThemeSwitch initial=frame.theme /> }.into_any();
    let sign_out = frame.signed_in.as_ref().map(|name| {
        view! { <form method="post" action=href("/sign-out")><button class="button quiet" title=format!("Signed in as {name}")>"Sign out"</button></form> }
    });
    view! {
        <header class="top">
            <div class="bar">
                <a class="brand" href=href("/")><img src=frame.asset("icon.svg") alt="" width="24" height="24" />"csiwatch"</a>
                <nav class="tabs" aria-label="Main">{tabs}</nav>
                <div class="tools">{freshness}<a class="button quiet" href=href("/search") data-jump aria-keyshortcuts="/ Control+K">"Search"<kbd aria-hidden="true">"/"</kbd></a>{sign_out}{theme}</div>
            </div>
        </header>
    }
    .into_any()
}

fn footer(frame: &Frame) -> AnyView {
    let cluster = if frame.needs_sign_in { &Default::default() } else { &frame.view.facts.cluster };
    let address = if let Source::Live { address } = &frame.source { Some(address.clone()) } else { None };
    let about = [
        cluster.version.as_ref().map(|version| format!("Nomad {version}")),
        cluster.region.as_ref().map(|region| format!("region {region}")),
        address,
        frame.observed_at.map(|at| format!("as of {}", exact(at))),
    ];
    let snapshot = (*frame.view.access() == Access::Everything && frame.observed_at.is_some())
        .then(|| view! { <a href=href("/api/v1/snapshot") download title="The facts without secrets, for a bug report">"Download a snapshot"</a> });
    view! {
        <footer class="foot">
            <span>{about.into_iter().flatten().collect::<Vec<_>>().join(" · ")}</span>
            <span class="flex flex-wrap gap-4">
                <a href=href("/embed")>"Status page"</a>
                {snapshot}
                <a href=href("/help/findings")>"Help"</a>
                <a href=href("/api/v1/openapi.json")>"API"</a>
            </span>
        </footer>
    }
    .into_any()
}
