//! Picks the list or the detail page for a kind of object, and puts a plan's dialog over it.

use domain::plans::RunState;
use domain::view::list::{Query, QueryError};
use domain::view::storage::WithNode;
use domain::{Kind, Ref, Sentence};
use leptos::prelude::*;

use super::allocations::{self, AllocationDetail};
use super::doubts::DoubtsNotice;
use super::former_volumes::{
    DeregisteredVolume, FormerDisk, FormerMatchesNotice, RestorableNotice,
};
use super::host_volumes::{self, HostVolumeDetail};
use super::jobs::{self, JobDetail};
use super::nodes::{self, NodeDetail};
use super::overview;
use super::plugins::{self, PluginDetail};
use super::volumes::{self, VolumeDetail};
use crate::components::job_tabs::JobTabs;
use crate::components::paging::query_string;
use crate::components::plan::{Dialog, PlanDialog};
use crate::components::text::capitalised;
use crate::components::volume_tabs::VolumeTabs;
use crate::frame::frame;
use crate::page::{Page, Past};

pub fn list(kind: Kind, query: &Query) -> Result<Page, QueryError> {
    let view = &frame().view;
    match kind {
        Kind::Plugin => plugins::LIST.page(&view.plugins, query, ()),
        Kind::Volume => volumes::LIST.page(
            &view.volumes,
            query,
            view! { <VolumeTabs current=volumes::LIST.path /><DoubtsNotice /><RestorableNotice /><FormerMatchesNotice query /> },
        ),
        Kind::HostVolume => host_volumes::LIST.page(&view.host_volumes, query, view! { <VolumeTabs current=host_volumes::LIST.path /> }),
Kind::Job => jobs::LIST.page(&view.jobs, query, view! { <JobTabs current=jobs::LIST.path /> }),
        Kind::Allocation => allocations::LIST.page(&view.allocations, query, ()),
        Kind::Node => nodes::LIST.page(&view.nodes, query, ()),
    }
}

/// `None` if there is no such object, or the viewer may not read it.
pub fn detail(object: &Ref, past: &Past) -> Option<Page> {
    let frame = frame();
    let view = &frame.view;
    if let Some(saved) = &past.former_disk {
        return Some(Page::new(
            format!("{object} · Former disk"),
            "/volumes",
            view! { <FormerDisk saved past /> },
        ));
    }
    let body = match (object.kind, view.volumes.get(object)) {
        (Kind::Plugin, _) => {
            view! { <PluginDetail plugin=view.plugins.get(object)? past /> }.into_any()
        }
        (Kind::Volume, Some(volume)) => view! { <VolumeDetail volume past /> }.into_any(),
        (Kind::Volume, None) => {
            view! { <DeregisteredVolume saved=frame.saved(object)? past /> }.into_any()
        }
        (Kind::HostVolume, _) => {
            view! { <HostVolumeDetail volume=view.host_volumes.get(object)? past /> }.into_any()
        }
        (Kind::Job, _) => view! { <JobDetail job=view.jobs.get(object)? past /> }.into_any(),
        (Kind::Allocation, _) => {
            view! { <AllocationDetail alloc=view.allocations.get(object)? past /> }.into_any()
        }
        (Kind::Node, _) => view! { <NodeDetail node=view.nodes.get(object)? past /> }.into_any(),
    };
    let named = view.find(object).map_or(object, |(named, _)| named);
    Some(Page::new(
        format!(
            "{} · {}",
            Sentence::from(WithNode(view, named)),
            capitalised(object.kind.noun())
        ),
        &format!("/{}s", object.kind),
        body,
    ))
}

/// A plan's dialog, over the page of its target, or over the overview if the target is gone.
pub fn plan(dialog: &Dialog) -> Page {
    let behind = detail(&dialog.run.plan.target, &Past::default())
        .unwrap_or_else(|| overview::page(&Default::default()));
    let query = query_string(frame().query.clone());
    Page {
        title: dialog.title(),
        dialog: Some(view! { <PlanDialog dialog /> }.into_any()),
        reloads: dialog.run.state == RunState::Running,
        url: Some(format!("/plans/{}{query}", dialog.run.id)),
        ..behind
    }
}
