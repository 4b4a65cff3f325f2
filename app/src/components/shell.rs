//! The document around every page: navigation, how fresh the view is, and what it lacks.

use domain::plans::{Run, RunState};
use domain::{Health, Sentence, span};
use leptos::prelude::*;

use super::text::{ago, bullets, exact, sentence};
use super::{badge, each};
use crate::frame::{Frame, Source, frame, href};
use crate::islands::{Live, Shortcuts, ThemeSwitch};
use crate::pages::Page;

const MOST_GAPS: usize = 5;

pub fn document(page: Page) -> impl IntoView {
    let frame = frame();
    let is_live = matches!(frame.source, Source::Live { .. }) && !frame.needs_sign_in;
    let live = is_live.then(|| view! { <Live events=href("/api/v1/events") /> });
    let reload =
        page.reloads.then(|| view! { <noscript inner_html=r#"<meta http-equiv="refresh" content="2">"#></noscript> });
    view! {
        <!DOCTYPE html>
        <html lang="en" data-theme=frame.theme.name()>
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <title>{format!("{} · csiwatch", page.title)}</title>
                <link rel="stylesheet" href=frame.asset("app.css") />
                <link rel="icon" href=frame.asset("icon.svg") />
                <script type="module" src=frame.asset("boot.js")></script>
                {reload}
            </head>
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
            </body>
        </html>
    }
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
    let sign_out = frame.signed_in.as_ref().map(|name| {
        view! { <form method="post" action=href("/sign-out")><button class="button quiet" title=format!("Signed in as {name}")>"Sign out"</button></form> }
    });
    view! {
        <header class="top">
            <div class="bar">
                <a class="brand" href=href("/")><img src=frame.asset("icon.svg") alt="" width="24" height="24" />"csiwatch"</a>
                <nav class="tabs" aria-label="Main">{tabs}</nav>
                <div class="tools">{freshness}{sign_out}<ThemeSwitch initial=frame.theme /></div>
            </div>
        </header>
    }
    .into_any()
}

fn notices(frame: &Frame) -> Vec<AnyView> {
    let notice = |key: &str, tone: Health, lead: &str, rest: AnyView| {
        view! { <div class="notice" data-key=key.to_owned() data-tone=tone.to_string()><strong>{lead.to_owned()}</strong>" "{rest}</div> }.into_any()
    };
    let trouble = frame.trouble.as_ref().map(|it| format!("{} {} csiwatch keeps trying.", it.what, it.advice));
    let mut notices = Vec::new();
    match (&frame.source, frame.observed_at) {
        _ if frame.needs_sign_in && trouble.is_none() => {}
        (Source::Recording, at) => {
            let text = format!(
                "It was captured from a real Nomad at {}. Plans can be viewed, but not applied.",
                exact(at.unwrap_or_default())
            );
            notices.push(notice("source", Health::Stopped, "This is a recording.", text.into_any()));
        }
        (Source::Live { address }, None) => {
            let lead = if trouble.is_some() { "No answer from Nomad yet." } else { "Connecting." };
            notices.push(notice(
                "source",
                Health::Unknown,
                lead,
                trouble.unwrap_or(format!("Reading Nomad at {address}.")).into_any(),
            ));
        }
        (Source::Live { address }, Some(at)) if frame.view.stale || trouble.is_some() => {
            let lead = if frame.view.stale { "Health is unknown." } else { "Contact with Nomad is failing." };
            let why = trouble.unwrap_or(format!("Nomad at {address} is not answering. csiwatch keeps trying."));
            notices.push(notice(
                "source",
                Health::Unknown,
                lead,
                view! { "This is the last view, from "{ago(at)}". "{why} }.into_any(),
            ));
        }
        _ => {}
    }
    let gaps = &frame.view.facts.gaps;
    if !gaps.is_empty() {
        let mut lines = each(gaps.iter().take(MOST_GAPS), |gap| sentence(&gap.sentence()));
        lines.extend((gaps.len() > MOST_GAPS).then(|| format!("And {} more.", gaps.len() - MOST_GAPS).into_any()));
        notices.push(notice("gaps", Health::Unknown, "csiwatch cannot see everything.", bullets(lines)));
    }
    notices.extend(frame.unfinished.iter().map(|run| {
        let (tone, lead) = if run.state == RunState::Running {
            (Health::Stopped, "In progress:")
        } else {
            (Health::Degraded, "Interrupted:")
        };
        notice(&run.id, tone, lead, unfinished(run))
    }));
    notices
}

fn unfinished(run: &Run) -> AnyView {
    let what = Sentence::from(format!("{} ", run.plan.action.verb()))
        .then(&run.plan.target)
        .then(format!(", by {}. ", run.actor));
    let next = if run.state == RunState::Running { "Follow it" } else { "See what was done, and continue" };
    view! { {sentence(&what)}<a href=href(format!("/plans/{}", run.id))>{next}</a> }.into_any()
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
    view! {
        <footer class="foot">
            <span>{about.into_iter().flatten().collect::<Vec<_>>().join(" · ")}</span>
            <span class="flex gap-4"><a href=href("/status")>"Status page"</a><a href=href("/help/findings")>"Help"</a><a href=href("/api/v1/summary")>"API"</a></span>
        </footer>
    }
    .into_any()
}
