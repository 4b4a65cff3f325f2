//! The pages of a volume that has left Nomad, and of a disk whose volume ID has since been reused.
//! Also the notices that point to them.

use domain::plans::{DiskFate, SavedVolume};
use domain::view::list::{Query, Row, contains_all_terms};
use domain::{Action, HasPage, Health, Ref, Tone, count, escape};
use leptos::prelude::*;

use super::volumes::SpecFacts;
use crate::components::badge::Badge;
use crate::components::content::Content;
use crate::components::detail::{Detail, Facts, MainColumn, Rows};
use crate::components::layout::{Notice, Panel, Section};
use crate::components::snapshots::VolumeSnapshots;
use crate::components::text::{Ago, Code, Link, Links, PagedBullets};
use crate::frame::{frame, href};
use crate::page::Past;

#[component]
pub fn DeregisteredVolume<'a>(saved: &'a SavedVolume, past: &'a Past) -> AnyView {
    let this = &Ref::volume(&saved.spec.key);
    let writers = frame().view.writers_of(&saved.spec);
    let mut suggested = None;
    let mut actions = Vec::new();
    match saved.fate() {
        DiskFate::Kept => suggested = Some(Action::RestoreVolume),
        DiskFate::Unknown => actions.push(Action::RestoreVolume),
        DiskFate::Deleted => {}
    }
    if writers.iter().any(|it| !it.is_running()) {
        actions.push(Action::ConfirmStopped);
    }
    view! {
        <Detail this health=Health::Stopped suggested actions=&actions past>
            <Facts slot><SpecFacts spec=&saved.spec size=saved.spec.size() /></Facts>
            <MainColumn slot><HowItLeft saved>"Nomad no longer has this volume. "</HowItLeft></MainColumn>
            <Rows title="Writers" rows=writers.iter().collect() />
            <VolumeSnapshots spec=&saved.spec saved />
            <Rows title="Other disks that had this ID" rows=past.other_disks.iter().collect() />
        </Detail>
    }
    .into_any()
}

/// The volume's ID now names another disk, so this page shows no findings, and offers actions only
/// on the disk's snapshots.
#[component]
pub fn FormerDisk<'a>(saved: &'a SavedVolume, past: &'a Past) -> AnyView {
    let this = &Ref::volume(&saved.spec.key);
    let writers = frame().view.writers_of(&saved.spec);
    view! {
        <header class="heading">
            <div class="min-w-0">
                <a class="crumb" href=href("/saved/volumes")>{format!("Former volumes / {}", saved.spec.key.namespace)}</a>
                <div class="flex flex-wrap items-center gap-x-3 gap-y-1" id="title">
                    <h1>{this.name.to_string()}</h1>
                    <Badge tone=Tone::Neutral word="former disk" />
                </div>
            </div>
        </header>
        <div class="columns">
            <div data-key="lead"><HowItLeft saved>"The ID "<Link to=this />" has named another disk since this one left. "</HowItLeft></div>
            <div data-key="side"><dl class="card facts"><SpecFacts spec=&saved.spec size=saved.spec.size() /></dl></div>
        </div>
        <Rows title="Writers" rows=writers.iter().collect() />
        <VolumeSnapshots spec=&saved.spec saved />
        <Rows title="Actions" rows=past.runs.iter().collect() />
        <Rows title="Timeline" rows=past.timeline.iter().collect() />
    }
    .into_any()
}

#[component]
fn HowItLeft<'a>(saved: &'a SavedVolume, children: Content) -> AnyView {
    let holders = (!saved.holders.is_empty()).then(|| {
        view! {
            <p>{format!("It had {}, and nothing was detached:", count(saved.holders.len(), "claim"))}</p>
            <PagedBullets name="Holders" of=&saved.holders />
        }
    });
    let how = if saved.unannounced {
        "It was removed by other hands, and csiwatch found it gone "
    } else {
        "csiwatch saved its spec "
    };
    let (title, disk) = match saved.fate() {
        DiskFate::Kept if saved.unannounced => {
            ("Deregistered", " Its provider still listed the disk then.")
        }
        DiskFate::Kept => ("Deregistered", ""),
        DiskFate::Deleted => (
            "Deleted",
            " Its provider no longer lists the disk, so there is nothing to restore.",
        ),
        DiskFate::Unknown => (
            "Gone from Nomad",
            " Nomad does not say whether it was deregistered or deleted. Before you restore it, check that its disk exists.",
        ),
    };
    let spec = format!(
        "/api/v1/saved{}?disk={}",
        Ref::volume(&saved.spec.key).path(),
        escape(&saved.spec.external_id)
    );
    view! {
        <Section title>
            <Panel>
                <p>{children.0}{how}<Ago at=saved.saved_at />"."{disk}</p>
                {holders}
                <p><a href=href(spec) download>"Download the spec"</a>" for "<Code text="nomad volume register" />"."</p>
            </Panel>
        </Section>
    }
    .into_any()
}

/// Points at the volumes that csiwatch deregistered, which no list of Nomad's has any more.
#[component]
pub fn RestorableNotice() -> AnyView {
    let frame = frame();
    let mut volumes = Vec::new();
    for saved in frame.restorable.iter().filter(|it| !it.unannounced) {
        let volume = Ref::volume(&saved.spec.key);
        let is_latest_save = frame.saved(&volume) == Some(saved);
        if is_latest_save {
            volumes.push(volume);
        }
    }
    if volumes.is_empty() {
        return ().into_any();
    }
    view! { <Notice id="restorable" tone=Tone::Neutral lead="Deregistered, and can be restored:"><Links to=&volumes /></Notice> }.into_any()
}

/// Names the volumes that match the search but have left Nomad, and so are not in the list.
#[component]
pub fn FormerMatchesNotice<'a>(query: &'a Query) -> AnyView {
    let terms = query.terms();
    if terms.is_empty() {
        return ().into_any();
    }
    let frame = frame();
    let mut departed = frame.view.departed(&frame.restorable);
    departed.retain(|it| !it.id_reused && contains_all_terms(&it.text(), &terms));
    if departed.is_empty() {
        return ().into_any();
    }
    let volumes: Vec<_> = departed.iter().map(|it| &it.this).collect();
    view! { <Notice id="former-matches" tone=Tone::Neutral lead="No longer in Nomad:"><Links to=volumes /></Notice> }.into_any()
}
