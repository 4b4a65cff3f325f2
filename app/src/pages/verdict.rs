//! The top of the overview: the verdict on all storage, and each kind of object counted by health.

use domain::diagnosis::causes::Cause;
use domain::view::storage::{has_host_volumes, has_only_host_volumes};
use domain::view::{Summary, Tally, impact, unexplained};
use domain::{Access, Health, Kind, View, count, span};
use jiff::Timestamp;
use leptos::prelude::*;

use crate::components::text::Prose;
use crate::frame::{frame, href};

#[component]
pub fn Verdict<'a>(view: &'a View, problems: &'a [Cause<'a>]) -> AnyView {
    let summary = &view.summary;
    let within_grace = unexplained::within_grace(view);
    let with_hidden_cause = unexplained::with_hidden_cause(view);
    let csi_tiles = (!has_only_host_volumes(view)).then(|| {
        view! { <Tile kind=Kind::Plugin tally=&summary.plugins /><Tile kind=Kind::Volume tally=&summary.volumes /> }
    });
    let host_tile = has_host_volumes(view)
        .then(|| view! { <Tile kind=Kind::HostVolume tally=&summary.host_volumes /> });
    let explanation = explanation(view, problems, within_grace.is_some());
    view! {
        <section id="verdict" class="card verdict" data-health=summary.health.to_string() aria-label="Verdict">
            <div class="lead">
                <h1>{impact::headline(view).to_string()}</h1>
                <p class="muted">{explanation}" "<Coverage summary /></p>
                {within_grace.map(|it| view! { <p id="within-grace"><Prose of=&it /></p> })}
                {with_hidden_cause.map(|it| view! { <p id="out-of-sight"><Prose of=&it /></p> })}
            </div>
            <div class="tiles">
                {csi_tiles}
                {host_tile}
                <Tile kind=Kind::Job tally=&summary.jobs />
                <Tile kind=Kind::Node tally=&summary.nodes />
            </div>
        </section>
    }
    .into_any()
}

/// The sentence below the headline.
fn explanation(view: &View, problems: &[Cause], is_any_within_grace: bool) -> String {
    let health = view.summary.health;
    if !view.summary.reads_storage && !view.is_blank() {
        return "Storage is hidden from you. To see it, your token needs the plugin policy read, or csi-read-volume in a namespace.".into();
    }
    if health == Health::Healthy {
        return explain_healthy(view);
    }
    match problems.iter().map(|it| it.root.since).min() {
        Some(oldest) => explain_problems(view, problems.len(), oldest),
        None if health == Health::Unknown => {
            "csiwatch shows nothing as healthy that it could not verify.".into()
        }
        None if is_any_within_grace => "It may be a deployment or a restart.".into(),
        None => String::new(),
    }
}

fn explain_healthy(view: &View) -> String {
    let summary = &view.summary;
    if summary.muted_findings > 0 {
        let muted = count(summary.muted_findings, "muted finding");
        format!("The verdict leaves out {muted}.")
    } else if *view.access() != Access::Everything {
        "That goes for all that your token may read.".into()
    } else if summary.counted_host_volumes.total > 0 && summary.plugins.total == 0 {
        "Every job has the host volumes that it needs.".into()
    } else if summary.counted_host_volumes.total > 0 {
        "Every plugin that should run is healthy, every claim is accounted for, and every job has its host volumes.".into()
    } else if has_only_host_volumes(view) {
        "This cluster uses no CSI storage, and no job needs its host volumes.".into()
    } else if summary.plugins.total == 0 {
        "This cluster uses no CSI storage.".into()
    } else {
        "Every plugin that should run is healthy, and every claim is accounted for.".into()
    }
}

fn explain_problems(view: &View, number: usize, oldest: Timestamp) -> String {
    let mut problems = count(number, "problem");
    // Only a viewer who sees the whole cluster may be told that no job is affected.
    let sees_all = view.summary.health != Health::Unknown && *view.access() == Access::Everything;
    if sees_all && !impact::affects_a_job(view) {
        problems += ", and no job's storage is affected yet";
    }
    let which = if number == 1 { "It" } else { "The oldest" };
    let age = span(frame().now.duration_since(oldest));
    format!("{problems}. {which} began {age} ago.")
}

/// Says how many mounts a probe has checked on their hosts. For the rest, the verdict rests on
/// Nomad's records alone.
#[component]
fn Coverage<'a>(summary: &'a Summary) -> AnyView {
    let claimed = summary.claimed_volumes + summary.used_host_volumes;
    let verified = summary.verified_volumes + summary.verified_host_volumes;
    // Nomad has no claims on host volumes.
    let noun = if summary.used_host_volumes > 0 {
        "mounted volume"
    } else {
        "claimed volume"
    };
    if claimed == 0 || summary.stale {
        return ().into_any();
    }
    let text = match verified {
        0 => "No mount is being checked on its host".into(),
        _ if verified == claimed => format!("Every {noun} was checked on its host"),
        _ => format!(
            "{verified} of {} were checked on their hosts",
            count(claimed, noun)
        ),
    };
    let how =
        (verified < claimed).then(|| view! { ": "<a href=href("/help/probe")>"run the probe"</a> });
    view! { <span id="coverage">{text}{how}"."</span> }.into_any()
}

#[component]
fn Tile<'a>(kind: Kind, tally: &'a Tally) -> AnyView {
    let view = &frame().view;
    let noun = kind.noun();
    if view.is_blank() || view.access().right_to_list(kind).is_some() {
        let word = if view.is_blank() {
            "not read yet"
        } else {
            "hidden from you"
        };
        return view! { <div class="tile"><a class="total" href=href(format!("/{kind}s"))>{format!("{noun}s")}</a><p class="states">{word}</p></div> }.into_any();
    }
    let mut counts: Vec<_> = tally
        .by_health
        .iter()
        .filter(|(_, number)| **number > 0)
        .collect();
    let mut parts = Vec::new();
    let mut bar_width = 0;
    for (health, number) in &counts {
        // Each part is at least 4% of the total, so that one object in thousands is still visible.
        let width = tally.total.div_ceil(25).max(**number);
        parts.push(
            view! { <rect data-health=health.to_string() x=bar_width width=width height="1" /> },
        );
        bar_width += width;
    }
    // If any object is in trouble, only the troubled ones are counted in words.
    if counts.iter().any(|(health, _)| **health < Health::Healthy) {
        counts.retain(|(health, _)| **health < Health::Healthy);
    }
    let states = counts.into_iter().map(|(health, number)| {
        let text = format!("{number} {health}");
        let route = format!("/{kind}s?health={health}");
        view! { <a href=href(route) data-key=health.to_string() aria-label=format!("{text} {noun}s")>{text.clone()}</a> }
    });
    view! {
        <div class="tile">
            <a class="total" href=href(format!("/{kind}s"))><strong>{tally.total}</strong>{format!(" {noun}{}", if tally.total == 1 { "" } else { "s" })}</a>
            <svg class="shares" viewBox=format!("0 0 {} 1", bar_width.max(1)) preserveAspectRatio="none" aria-hidden="true">{parts}</svg>
            <p class="states current">{states.collect_view()}</p>
        </div>
    }
    .into_any()
}
