use domain::causes::Cause;
use domain::{Access, Health, Sentence, View, count};
use leptos::prelude::*;

use super::{Page, plugins, volumes};
use crate::components::detail::section;
use crate::components::list::empty;
use crate::components::{badge, each, findings};
use crate::frame::{frame, href};

pub fn page() -> Page {
    let view = &frame().view;
    let (problems, rest): (Vec<_>, Vec<_>) = view.causes().into_iter().partition(Cause::is_problem);
    let (muted, notes): (Vec<_>, Vec<_>) = rest.into_iter().partition(|cause| cause.root.muted.is_some());
    let all_plugins: Vec<_> = view.plugins.worst_first().collect();
    let plugins = match all_plugins[..] {
        [] if view.summary.health == Health::Unknown || *view.access() != Access::Everything => None,
        [] => Some(empty(plugins::list().when_empty.0, plugins::list().when_empty.1)),
        _ => Some(plugins::list().table.draw("Plugins", &all_plugins, None)),
    };
    let body = view! {
        {verdict(view, &problems)}
        {(!problems.is_empty()).then(|| section("Root causes", findings::by_cause(&problems)))}
        {(!muted.is_empty()).then(|| section("Muted", findings::by_cause(&muted)))}
        {unchecked(view)}
        {volumes::restorable()}
        {plugins.map(|plugins| section("Plugins", plugins))}
        {(!notes.is_empty()).then(|| section("Worth knowing", findings::by_cause(&notes)))}
    };
    Page::new(format!("{} · Overview", view.summary.headline()), "/", body)
}

fn verdict(view: &View, problems: &[Cause]) -> AnyView {
    let summary = &view.summary;
    let explanation = match (summary.health, problems.len()) {
        (Health::Unknown, 0) => "csiwatch shows nothing as healthy that it could not verify.".into(),
        (Health::Healthy, _) if summary.muted_findings > 0 => format!("The verdict leaves out {}.", count(summary.muted_findings, "muted finding")),
        (Health::Healthy, _) if *view.access() != Access::Everything => "That goes for all that your token may read.".into(),
        (Health::Healthy, _) if summary.plugins.total == 0 => "This cluster uses no CSI storage.".into(),
        (Health::Healthy, _) => "Every plugin that should run is healthy, and every claim is accounted for.".into(),
        (_, 0) => "It began moments ago, and may be a deployment or a restart. Findings appear if it outlasts the grace period.".into(),
        (_, roots) => format!("{}, from {}.", count(problems.iter().map(|it| 1 + it.effects.len() + it.alike.len()).sum(), "finding"), count(roots, "root cause")),
    };
    let tallies = [
        ("Plugins", &summary.plugins),
        ("Volumes", &summary.volumes),
        ("Jobs", &summary.jobs),
        ("Nodes", &summary.nodes),
    ];
    let tiles = each(tallies, |(name, tally)| {
        let path = format!("/{}", name.to_lowercase());
        let states = each(tally.by_health.iter().filter(|(_, number)| **number > 0), |(health, number)| {
            let label = format!("{number} {health} {}", name.to_lowercase());
            view! { <a href=href(format!("{path}?health={health}")) data-key=health.to_string() aria-label=label>{badge::labelled(*health, format!("{number} {health}"))}</a> }.into_any()
        });
        let total = if frame().observed_at.is_none() { "–".into() } else { tally.total.to_string() };
        view! { <div class="tile"><a class="total" href=href(path)><span>{total}</span>{name}</a><div class="states">{states}</div></div> }.into_any()
    });
    view! {
        <section id="verdict" class="card verdict" data-health=summary.health.to_string() aria-label="Verdict">
            <div class="lead">{badge::icon(summary.health)}<div><h1>{summary.headline()}</h1><p>{explanation}</p></div></div>
            <div class="tiles">{tiles}</div>
        </section>
    }
    .into_any()
}

fn unchecked(view: &View) -> Option<AnyView> {
    let codes = Sentence::list(view.unchecked.iter().map(|rule| rule.code.to_string()));
    let text =
        format!("For what it cannot read, csiwatch cannot tell {codes}. The lack of a finding there proves nothing.");
    (!view.unchecked.is_empty())
        .then(|| view! { <p class="notice" id="unchecked" data-tone="unknown">{text}</p> }.into_any())
}
