//! The document around every page: navigation, and how fresh the view is.

use domain::view::Tally;
use domain::{Access, Health, Tone, exact, span};
use leptos::nonce::use_nonce;
use leptos::prelude::*;

use super::badge::Badge;
use super::content::Content;
use super::notices::Notices;
use crate::frame::{Frame, Source, frame, href};
use crate::islands::{Jump, Live, ThemeSwitch, Toast};
use crate::page::Page;

pub fn document(page: Page) -> impl IntoView {
    let frame = &*frame();
    let is_live = matches!(frame.source, Source::Live { .. }) && !frame.needs_sign_in;
    // The answer to a form cannot be fetched again, so it stays while the rest of the page follows the overview.
    let keeps_main = frame.answers_a_form && page.url.is_none();
    let url = if keeps_main {
        Some("/".into())
    } else {
        page.url
    };
    let reload = page.reloads.then(
        || view! { <noscript inner_html=r#"<meta http-equiv="refresh" content="2">"#></noscript> },
    );
    view! {
        <!DOCTYPE html>
        <html lang="en" data-theme=frame.theme.name()>
            <Head title=&page.title>
                {frame.stylesheet.map(|css| view! { <style nonce=use_nonce() inner_html=css></style> }.into_any())}
                <link rel="icon" href=frame.asset("icon.svg") />
                <script type="module" src=frame.asset("boot.js")></script>
                {reload}
            </Head>
            <body>
                {is_live.then(|| view! { <Live events=href("/api/v1/events") /> })}
                <div id="page" data-revision=frame.revision data-assets=frame.assets data-url=url.map(href)>
                    <div id="behind" class="app" inert=page.dialog.is_some()>
                        <a class="skip" href="#main">"Skip to content"</a>
                        <Header section=&page.section />
                        <main id="main" data-keep=keeps_main><Notices />{page.body}</main>
                        <Footer />
                    </div>
                    {page.dialog}
                </div>
                <Toast />
                <Jump page=href("/search") />
            </body>
        </html>
    }
}

#[component]
pub fn Head<'a>(title: &'a str, children: Content) -> AnyView {
    view! {
        <head>
            <meta charset="utf-8" />
            <meta name="viewport" content="width=device-width, initial-scale=1" />
            <title>{format!("{title} · csiwatch")}</title>
            {children.0}
        </head>
    }
    .into_any()
}

#[component]
fn Header<'a>(section: &'a str) -> AnyView {
    let frame = frame();
    let summary = &frame.view.summary;
    let down = |tally: &Tally| tally.by_health[&Health::Down];
    let tabs = [
        ("/", "Overview", 0),
        ("/findings", "Findings", 0),
        ("/plugins", "Plugins", down(&summary.plugins)),
        (
            "/volumes",
            "Volumes",
            down(&summary.volumes) + down(&summary.counted_host_volumes),
        ),
        ("/jobs", "Jobs", down(&summary.jobs)),
        ("/allocations", "Allocations", down(&summary.allocations)),
        ("/nodes", "Nodes", down(&summary.nodes)),
        ("/incidents", "Incidents", 0),
        ("/alerts", "Alerts", 0),
        ("/audit", "Audit", 0),
    ];
    // Host volumes are under Volumes, which leads straight to them if there are no others.
    let section = if section == "/host-volumes" {
        "/volumes"
    } else {
        section
    };
    let skips_csi = frame.view.volumes.is_empty() && !frame.view.host_volumes.is_empty();
    let tabs = tabs.map(|(path, name, down)| {
        let route = if path == "/volumes" && skips_csi { "/host-volumes" } else { path };
        let down = (down > 0).then(
            || view! { <span class="tally" data-health="down">{down}<span class="sr-only">" down"</span></span> },
        );
        view! { <a href=href(route) aria-current=(path == section).then_some("page")>{name}{down}</a> }
    });
    let (tone, word) = freshness(&frame);
    let sign_out = frame.signed_in.as_ref().map(|name| {
        view! {
            <form id="sign-out" method="post" action=href("/sign-out")>
                <button class="button quiet" title=format!("Signed in as {name}")>"Sign out"</button>
            </form>
        }
    });
    view! {
        <header class="top">
            <div class="bar">
                <a class="brand" href=href("/")><img src=frame.asset("icon.svg") alt="" width="24" height="24" />"csiwatch"</a>
                <nav class="tabs" id="tabs" aria-label="Main" popover="auto">{tabs}</nav>
                <div class="tools">
                    <Badge tone word />
                    <a class="button quiet" href=href("/search") data-jump aria-keyshortcuts="/ Control+K">
                        "Search"<kbd aria-hidden="true">"/"</kbd>
                    </a>
                    {sign_out}
                    <button type="button" class="button narrow" popovertarget="tabs">"Menu"</button>
                </div>
            </div>
        </header>
    }
    .into_any()
}

/// The badge that says how current the page is.
fn freshness(frame: &Frame) -> (Tone, String) {
    if matches!(frame.source, Source::Recording { .. }) {
        return (Tone::Neutral, "Recording".into());
    }
    if frame.needs_sign_in {
        return (Tone::Neutral, "Signed out".into());
    }
    match frame.observed_at {
        None if frame.view.is_blank() => (Tone::Unsure, "Connecting".into()),
        None => (Tone::Unsure, "Reading".into()),
        Some(at) if frame.view.summary.stale => {
            let age = span(frame.now.duration_since(at));
            (Tone::Unsure, format!("{age} old"))
        }
        Some(_) => (Tone::Good, "Live".into()),
    }
}

/// Which cluster the page is of, and of what time.
fn about(frame: &Frame) -> String {
    let mut parts = Vec::new();
    if !frame.needs_sign_in {
        let cluster = &frame.view.cluster;
        if let Some(version) = &cluster.version {
            parts.push(format!("Nomad {version}"));
        }
        if let Some(region) = &cluster.region {
            parts.push(format!("region {region}"));
        }
    }
    if let Source::Live { address } = &frame.source {
        parts.push(address.clone());
    }
    if let Some(at) = frame.observed_at {
        parts.push(format!("as of {}", exact(at)));
    }
    parts.join(" · ")
}

#[component]
fn Footer() -> AnyView {
    let frame = frame();
    let snapshot = (*frame.view.access() == Access::Everything && frame.observed_at.is_some()).then(|| {
        view! { <a href=href("/api/v1/snapshot") download title="The facts without secrets, for a bug report">"Download a snapshot"</a> }
    });
    view! {
        <footer class="foot">
            <span>{about(&frame)}</span>
            <span class="flex flex-wrap items-center gap-x-4">
                <a href=href("/embed")>"Status page"</a>
                {snapshot}
                <a href=href("/help/findings")>"Help"</a>
                <a href=href("/api/v1/openapi.json")>"API"</a>
                <ThemeSwitch initial=frame.theme />
            </span>
        </footer>
    }
    .into_any()
}
