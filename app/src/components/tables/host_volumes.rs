//! The columns for host volumes, for the tasks that have one, and for sticky claims.

use domain::state::{Disk, DiskUser, HostVolumeReport, StickyClaimReport, StickyState};
use domain::{Action, HasPage, Ref, Tone};
use leptos::prelude::*;

use super::writers::writer_state;
use crate::components::badge::{Badge, HealthBadge};
use crate::components::button::{Button, DisabledReason};
use crate::components::space::UsageBar;
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Code, Link, Links, link_or, or_muted};
use crate::frame::frame;

impl Tabular for HostVolumeReport {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column(
                "Health",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorted_by("health"),
            column("Host volume", |it: &Self| view! { <Link to=&it.this /> }).sorted_by("name"),
            column("Node", |it: &Self| link_or(&it.node, "hidden")).sorted_by("node"),
            column("Kind", |it: &Self| it.kind.to_string())
                .sorted_by("kind")
                .wide_only(),
            column("Namespace", |it: &Self| {
                or_muted(it.this.namespace.as_deref().map(String::from), "–")
            })
            .sorted_by("namespace")
            .wide_only(),
            column("Path", path).wide_only(),
            column("Use", usage).sorted_by("use").wide_only(),
            column("Jobs", |it: &Self| view! { <Links to=&it.jobs /> })
                .sorted_by("jobs")
                .wide_only(),
        ]
    }

    fn key(&self) -> String {
        self.this.path()
    }
}

fn path(volume: &HostVolumeReport) -> AnyView {
    let path = volume.path.as_deref().map(|text| {
        view! { <span class="path" title=text.to_owned()><bdi><Code text /></bdi></span> }
    });
    or_muted(path, "–")
}

fn usage(volume: &HostVolumeReport) -> AnyView {
    let bar = volume
        .usage
        .as_ref()
        .map(|usage| view! { <UsageBar volume=&volume.this usage /> });
    or_muted(bar, "–")
}

/// An allocation that has a host volume.
pub struct TaskRow {
    user: DiskUser,
    access: &'static str,
}

impl TaskRow {
    /// The writers come first.
    pub fn all(disk: &Disk) -> Vec<Self> {
        let mut rows = Vec::new();
        for (users, access) in [(&disk.writers, "writes"), (&disk.readers, "reads")] {
            rows.extend(users.iter().map(|user| Self {
                user: user.clone(),
                access,
            }));
        }
        rows
    }
}

impl Tabular for TaskRow {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column("State", |it: &Self| writer_state(&it.user)),
            column("Allocation", |it: &Self| {
                link_or(&it.user.allocation, "unknown")
            })
            .wide_only(),
            column("Job", |it: &Self| link_or(&it.user.job, "unknown")),
            column("Access", |it: &Self| it.access),
            column("Since", |it: &Self| view! { <Ago at=it.user.since /> }).wide_only(),
        ]
    }

    fn key(&self) -> String {
        self.user.key()
    }
}

pub struct StickyClaimRow {
    volume: Ref,
    claim: StickyClaimReport,
}

impl StickyClaimRow {
    pub fn new(volume: &Ref, claim: &StickyClaimReport) -> Self {
        Self {
            volume: volume.clone(),
            claim: claim.clone(),
        }
    }

    fn state(&self) -> AnyView {
        let tone = match self.claim.state {
            _ if frame().view.stale => Tone::Unsure,
            StickyState::InUse => Tone::Good,
            StickyState::Waiting => Tone::Neutral,
            StickyState::Lapsed => Tone::Warning,
        };
        view! { <span class="verified"><Badge tone word=self.claim.state.to_string() /></span> }
            .into_any()
    }

    /// The button opens the plan even if that is blocked, because a table has no room to say why.
    fn release_button(&self) -> AnyView {
        let (action, target) = (Action::ReleaseStickyClaim, &self.claim.job);
        let disabled_reason = DisabledReason::unless_allowed(action, target);
        view! { <Button action target id=&self.claim.id label="Release".into() disabled_reason=disabled_reason.as_ref() /> }
            .into_any()
    }
}

impl Tabular for StickyClaimRow {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column("Claim", Self::state),
            column("Job", |it: &Self| view! { <Link to=&it.claim.job /> }),
            column("Group", |it: &Self| it.claim.group.to_string()).wide_only(),
            column(
                "Host volume",
                |it: &Self| view! { <Links to=[&it.volume] /> },
            )
            .wide_only(),
            column(
                "Allocation",
                |it: &Self| view! { <Link to=&it.claim.allocation /> },
            )
            .wide_only(),
            column("ID", |it: &Self| view! { <Code text=&it.claim.id /> }).wide_only(),
            column("Action", Self::release_button),
        ]
    }

    fn key(&self) -> String {
        self.claim.id.to_string()
    }
}
