//! The head of the overview: who is hurt, and each kind of object by its health.

use domain::diagnosis::causes::Cause;
use domain::view::{Summary, Tally};
use domain::{Access, Health, Kind, View, count, span};
use leptos::prelude::*;

use crate::components::text::Prose;
use crate::frame::{frame, href};

#[component]
pub fn Verdict<'a>(view: &'a View, problems: &'a [Cause<'a>]) -> AnyView {
    let (summary, access) = (&view.summary, view.access());
    let (within_grace, out_of_sight) = (view.within_grace(), view.out_of_sight());
    let explanation = match (summary.health, problems.iter().map(|it| it.root.since).min()) {
        _ if !access.reads_any_storage() && !view.is_blank() => {
            "Storage is hidden from you. To see it, your token needs the plugin policy read, or csi-read-volume in a namespace.".into()
        }
        (Health::Unknown, None) => "csiwatch shows nothing as healthy that it could not verify.".into(),
        (Health::Healthy, _) if summary.muted_findings > 0 => format!("The verdict leaves out {}.", count(summary.muted_findings, "muted finding")),
        (Health::Healthy, _) if *access != Access::Everything => "That goes for all that your token may read.".into(),
        (Health::Healthy, _) if summary.plugins.total == 0 => "This cluster uses no CSI storage.".into(),
        (Health::Healthy, _) => "Every plugin that should run is healthy, and every claim is accounted for.".into(),
        (_, None) if within_grace.is_some() => "It may be a deployment or a restart.".into(),
        (_, None) => String::new(),
        (health, Some(oldest)) => {
            let is_harmless = health != Health::Unknown && *access == Access::Everything && !view.hurts_a_job();
            let (which, age) = (if problems.len() == 1 { "It" } else { "The oldest" }, span(frame().now.duration_since(oldest)));
            format!("{}{}. {which} began {age} ago.", count(problems.len(), "problem"), if is_harmless { ", and no job's storage is affected yet" } else { "" })
        }
    };
    view! {
        <section id="verdict" class="card verdict" data-health=summary.health.to_string() aria-label="Verdict">
            <div class="lead">
                <h1>{view.headline().to_string()}</h1>
                <p class="muted">{explanation}" "<Coverage summary /></p>
                {within_grace.map(|it| view! { <p id="within-grace"><Prose of=&it /></p> })}
                {out_of_sight.map(|it| view! { <p id="out-of-sight"><Prose of=&it /></p> })}
            </div>
            <div class="tiles">
                <Tile kind=Kind::Plugin tally=&summary.plugins />
                <Tile kind=Kind::Volume tally=&summary.volumes />
                <Tile kind=Kind::Job tally=&summary.jobs />
                <Tile kind=Kind::Node tally=&summary.nodes />
            </div>
        </section>
    }
    .into_any()
}

/// How much of the verdict was seen on the hosts, and how much is Nomad's word.
#[component]
fn Coverage<'a>(summary: &'a Summary) -> AnyView {
    let (claimed, verified) = (summary.claimed_volumes, summary.verified_volumes);
    let text = match verified {
        0 => "No mount has been checked on its host".into(),
        _ if verified == claimed => "Every claimed volume was checked on its host".into(),
        _ => format!(
            "{verified} of {} were checked on their hosts",
            count(claimed, "claimed volume")
        ),
    };
    let how =
        (verified < claimed).then(|| view! { ": "<a href=href("/help/probe")>"run the probe"</a> });
    (claimed > 0 && !summary.stale)
        .then(|| view! { <span id="coverage">{text}{how}"."</span> })
        .into_any()
}

#[component]
fn Tile<'a>(kind: Kind, tally: &'a Tally) -> AnyView {
    let view = &frame().view;
    if view.is_blank() || view.access().right_to_list(kind).is_some() {
        let word = if view.is_blank() {
            "not read yet"
        } else {
            "hidden from you"
        };
        return view! { <div class="tile"><a class="total" href=href(format!("/{kind}s"))>{format!("{kind}s")}</a><p class="states">{word}</p></div> }.into_any();
    }
    let present = || tally.by_health.iter().filter(|(_, number)| **number > 0);
    // One in thousands must still be seen.
    let weight = |number: usize| number.max(tally.total.div_ceil(25));
    let mut start = 0;
    let parts = present().map(|(health, number)| {
        start += weight(*number);
        view! { <rect data-health=health.to_string() x=start - weight(*number) width=weight(*number) height="1" /> }
    });
    let parts = parts.collect_view();
    let has_trouble = present().any(|(health, _)| *health < Health::Healthy);
    let states = present().filter(|(health, _)| !has_trouble || **health < Health::Healthy).map(|(health, number)| {
        let (word, route) = (format!("{number} {health}"), format!("/{kind}s?health={health}"));
        view! { <a href=href(route) data-key=health.to_string() aria-label=format!("{word} {kind}s")>{word.clone()}</a> }
    });
    view! {
        <div class="tile">
            <a class="total" href=href(format!("/{kind}s"))><strong>{tally.total}</strong>{format!(" {kind}{}", if tally.total == 1 { "" } else { "s" })}</a>
            <svg class="shares" viewBox=format!("0 0 {} 1", start.max(1)) preserveAspectRatio="none" aria-hidden="true">{parts}</svg>
            <p class="states current">{states.collect_view()}</p>
        </div>
    }
    .into_any()
}
