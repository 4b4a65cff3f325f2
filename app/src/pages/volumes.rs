use std::collections::BTreeMap;

use domain::facts::VolumeSpec;
use domain::plans::{Action, SavedVolume};
use domain::report::VolumeReport;
use domain::{Health, Ref, count};
use leptos::prelude::*;

use super::{Page, Past, jobs};
use crate::components::detail::{Detail, notes, related, section};
use crate::components::list::List;
use crate::components::table::{Table, column};
use crate::components::text::{ago, bullets, code, copyable, link, links, muted, plain, sentence, short_link};
use crate::components::{badge, chain, each};
use crate::frame::{frame, href};

pub fn list() -> List<'static, VolumeReport> {
    List {
        title: "Volumes",
        path: "/volumes",
        about: "Every CSI volume in every namespace, with the claims that Nomad's own pages leave out.",
        when_empty: ("No CSI volumes", "Register one with nomad volume register, and it appears here."),
        has_namespaces: true,
        states: None,
        table: Table {
            identify: |it| (it.this.path(), it.health),
            columns: vec![
                column("Health", |it: &VolumeReport| badge::health(it.health)).sorts("health"),
                column("Volume", |it: &VolumeReport| short_link(&it.this)).sorts("id"),
                column("Namespace", |it: &VolumeReport| plain(&it.spec().key.namespace)).sorts("namespace").wide_only(),
                column("Plugin", |it: &VolumeReport| link(&it.plugin)).sorts("plugin").wide_only(),
                column("Claims", claims).sorts("claims"),
                column("Nodes", |it: &VolumeReport| {
                    links(Ref::by_name(it.claims.iter().filter_map(|claim| claim.node.as_ref())))
                })
                .wide_only(),
                column("Jobs", |it: &VolumeReport| links(&it.jobs)).wide_only(),
            ],
        },
    }
}

fn claims(volume: &VolumeReport) -> AnyView {
    let by_state = volume.claims.chunk_by(|a, b| a.state == b.state);
    match by_state.map(|same| format!("{} {}", same.len(), same[0].state)).collect::<Vec<_>>().join(", ") {
        _ if !volume.claims_known => muted("unknown"),
        none if none.is_empty() => muted("none"),
        text if volume.claims.iter().all(|claim| claim.state.is_normal()) => plain(text),
        text => view! { <strong>{text}</strong> }.into_any(),
    }
}

pub fn detail(volume: &VolumeReport, past: &Past) -> Page {
    let view = &frame().view;
    let chains = chain::chains(volume, view.plugins.get(&volume.plugin));
    Detail {
        this: &volume.this,
        health: volume.health,
        facts: facts(volume.spec()),
        question: "Findings",
        sections: vec![
            Some(section("Claims", view! { <div class="grid gap-3">{chains}</div> })),
            notes(&volume.notes),
            related("Jobs", jobs::list().table, view.jobs.pick(&volume.jobs), &volume.this),
        ],
        actions: &[Action::DetachVolume, Action::ForceDeregisterVolume],
        past,
    }
    .page()
}

pub fn deregistered(saved: &SavedVolume, past: &Past) -> Page {
    let this = Ref::volume(&saved.spec.key);
    let holders = (!saved.holders.is_empty()).then(|| {
        view! { <p>{format!("It had {}, and nothing was detached:", count(saved.holders.len(), "claim"))}</p>{bullets(each(&saved.holders, sentence))} }
    });
    let about = view! {
        <div class="card related grid gap-2">
            <p>"Nomad no longer has this volume. csiwatch saved its spec "{ago(saved.saved_at)}"."</p>
            {holders}
            <p><a href=href(format!("/api/v1/saved{}", this.path())) download>"Download the spec"</a>" for "{code("nomad volume register")}"."</p>
        </div>
    };
    Detail {
        this: &this,
        health: Health::Stopped,
        facts: facts(&saved.spec),
        question: "Findings",
        sections: vec![Some(section("Deregistered", about))],
        actions: &[Action::RestoreVolume],
        past,
    }
    .page()
}

/// Points at the volumes that can be restored, which no list of Nomad's has any more.
pub fn restorable() -> Option<AnyView> {
    let volumes: Vec<_> = frame().restorable.iter().map(|saved| Ref::volume(&saved.spec.key)).collect();
    let notice = view! { <p class="notice" id="restorable" data-tone="stopped"><strong>"Deregistered, and can be restored: "</strong>{links(&volumes)}</p> };
    (!volumes.is_empty()).then(|| notice.into_any())
}

fn facts(spec: &VolumeSpec) -> Vec<(&'static str, AnyView)> {
    let lines = |lines: Vec<String>| {
        (!lines.is_empty()).then(|| view! { <span class="grid gap-1">{each(lines, code)}</span> }.into_any())
    };
    let pairs =
        |map: &BTreeMap<String, String>| map.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>();
    let modes = spec
        .capabilities
        .iter()
        .map(|it| format!("{} ({})", it.access_mode, it.attachment_mode))
        .collect::<Vec<_>>()
        .join(", ");
    let facts = [
        ("Namespace", Some(plain(&spec.key.namespace))),
        ("Plugin", Some(link(&Ref::plugin(&spec.plugin)))),
        ("External ID", Some(copyable(&spec.external_id, "external ID"))),
        ("Access", (!modes.is_empty()).then(|| plain(modes))),
        ("Topology", lines(spec.topologies.iter().map(|topology| pairs(topology).join(", ")).collect())),
        ("Parameters", lines(pairs(&spec.parameters))),
        ("Context", lines(pairs(&spec.context))),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
