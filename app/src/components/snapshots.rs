//! The volume snapshots of a present or former volume's disk, with the buttons that act on them.

use domain::facts::{DiskSnapshot, DiskSnapshots, SnapshotListState, VolumeSpec};
use domain::plans::{Intent, SavedVolume};
use domain::{Action, Ref, Tone, bytes, span};
use jiff::SignedDuration;
use leptos::prelude::*;

use super::badge::Badge;
use super::button::{Button, DisabledReason};
use super::layout::{Panel, Section};
use super::paging::paged;
use super::table::{Column, Table, Tabular, column};
use super::text::{Ago, Copyable, or_muted};
use crate::frame::frame;

const TITLE: &str = "Volume snapshots";
const MAX_ROWS: usize = 10;

struct SnapshotRow {
    item: DiskSnapshot,
    /// The intent to restore it.
    intent: Intent,
}

#[component]
pub fn VolumeSnapshots<'a>(
    spec: &'a VolumeSpec,
    /// Set if the volume has left Nomad.
    #[prop(optional)]
    saved: Option<&'a SavedVolume>,
) -> AnyView {
    let snapshots = frame().view.snapshots_of(spec);
    // The menu of actions says that the plugin lacks them.
    if snapshots.state == SnapshotListState::Unsupported && snapshots.items.is_empty() {
        return ().into_any();
    }
    let volume = &Ref::volume(&spec.key);
    let table = paged(TITLE, &snapshots.items, MAX_ROWS, |items, _| {
        let rows: Vec<_> = items
            .iter()
            .map(|item| SnapshotRow::new(item, volume, saved))
            .collect();
        view! { <Table label=TITLE rows=rows.iter().collect() /> }.into_any()
    });
    let take = saved.is_none().then(|| {
        let (action, disabled_reason) = (Action::SnapshotVolume, DisabledReason::of(Action::SnapshotVolume, volume));
        view! { <Button action target=volume label="Take snapshot".into() disabled_reason=disabled_reason.as_ref() /> }
    });
    let status = view! {
        <div class="flex flex-wrap items-center justify-between gap-2.5"><Status snapshots=&snapshots />{take}</div>
    };
    let content = if snapshots.items.is_empty() {
        view! { <Panel>{status}</Panel> }.into_any()
    } else {
        view! { <div class="grid gap-2.5">{table}{status}</div> }.into_any()
    };
    view! { <Section title=TITLE>{content}</Section> }.into_any()
}

/// Says how far the list can be trusted, and how old it is.
#[component]
fn Status<'a>(snapshots: &'a DiskSnapshots) -> AnyView {
    let lead = match (&snapshots.reason, snapshots.items.is_empty()) {
        (None, true) => Some("None. "),
        (None, false) => None,
        (Some(_), true) => Some("Unknown. "),
        (Some(_), false) => Some("This list may be wrong. "),
    };
    let reason = snapshots.reason.as_ref().map(|reason| format!("{reason} "));
    let age = snapshots
        .listed_at
        .map(|at| view! { "The provider's list is from "<Ago at />". " });
    let every = snapshots.every_seconds.map(|seconds| {
        format!(
            "One is expected every {}.",
            span(SignedDuration::from_secs(seconds))
        )
    });
    view! {
        <p class="min-w-0" id="snapshots-state" data-state=snapshots.state.to_string()>
            {lead.map(|lead| view! { <strong>{lead}</strong> })}
            <span class="muted">{reason}{age}{every}</span>
        </p>
    }
    .into_any()
}

impl SnapshotRow {
    fn new(item: &DiskSnapshot, volume: &Ref, saved: Option<&SavedVolume>) -> Self {
        let mut intent = Intent::new(Action::RestoreSnapshot, volume.clone());
        intent.snapshot = Some(item.snapshot.id.clone());
        if let Some(saved) = saved {
            intent.disk = Some(saved.spec.external_id.clone());
            intent.resolved.former_volumes.push(saved.clone());
        }
        Self {
            item: item.clone(),
            intent,
        }
    }

    fn button(&self, action: Action, label: &str) -> AnyView {
        let intent = Intent {
            action,
            ..self.intent.clone()
        };
        let disabled_reason = DisabledReason::of_intent(&intent);
        let (target, options) = (&intent.target(), &intent.options());
        view! {
            <Button action target options label=label.into() disabled_reason=disabled_reason.as_ref() />
        }
        .into_any()
    }

    fn state(&self) -> AnyView {
        let (tone, word) = if self.item.snapshot.ready {
            (Tone::Good, "ready")
        } else {
            (Tone::Unsure, "not ready")
        };
        view! { <Badge tone word /> }.into_any()
    }

    /// A phone has no room for the columns of the state and the age, so there they follow the ID.
    fn id(&self) -> AnyView {
        view! {
            <Copyable text=&self.item.snapshot.id what="snapshot ID" />
            <span class="narrow">{self.state()}" "{self.age()}</span>
        }
        .into_any()
    }

    fn age(&self) -> AnyView {
        or_muted(self.item.taken_at.map(|at| view! { <Ago at /> }), "unknown")
    }

    fn taken_by(&self) -> AnyView {
        match (self.item.by_csiwatch, self.item.rotates) {
            (_, true) => "csiwatch, with keep".into_any(),
            (true, _) => "csiwatch".into_any(),
            _ => or_muted(None::<()>, "unknown"),
        }
    }
}

impl Tabular for SnapshotRow {
    fn key(&self) -> String {
        self.item.snapshot.id.clone()
    }

    fn columns() -> Vec<Column<Self>> {
        let buttons = |it: &Self| {
            let (restore, delete) = (
                it.button(Action::RestoreSnapshot, "Restore"),
                it.button(Action::DeleteSnapshot, "Delete"),
            );
            view! { <div class="flex flex-wrap gap-2">{restore}{delete}</div> }
        };
        vec![
            column("State", Self::state).wide_only(),
            column("ID", Self::id),
            column("Taken", Self::age).wide_only(),
            column("Size", |it: &Self| {
                or_muted(it.item.snapshot.size_bytes.map(bytes), "–")
            })
            .wide_only(),
            column("By", Self::taken_by).wide_only(),
            column("Actions", buttons),
        ]
    }
}
