//! How each kind of row is sorted, filtered and searched.

use std::cmp::Reverse;
use std::iter::once;

use super::minimum::Minimum;
use super::row::{Comparison, FilterMatches, Row};
use crate::alerts::Incident;
use crate::diagnosis::Finding;
use crate::names::{Kind, Natural, Ref};
use crate::plans::Run;
use crate::state::{
    AllocationReport, HostVolumeKind, HostVolumeReport, JobReport, NodeReport, PluginReport,
    VolumeReport,
};

use crate::view::departed::Departed;
use crate::view::doubt::Doubt;
use crate::view::timeline::Entry;
use crate::view::tone::Tone;
use crate::view::unregistered_disk::UnregisteredDisk;

/// Makes a [`Comparison`] from a sort key, which may borrow from the row: `by!(it => &it.id)`.
macro_rules! by {
    ($row:ident => $key:expr) => {
        |a, b| {
            let key = |$row| -> _ {
                let $row: &Self = $row;
                $key
            };
            key(a).cmp(&key(b))
        }
    };
}

/// The parts of [`Row`] that are the same for plugins, volumes, jobs, allocations and nodes.
macro_rules! object_row_basics {
    () => {
        const MATCHES_FILTER: Option<fn(&Self, &FilterMatches) -> bool> =
            Some(|it, matches| matches.related.contains(&it.this));

        fn tone(&self) -> Tone {
            self.health.into()
        }

        fn namespace(&self) -> Option<&str> {
            self.this.namespace.as_deref()
        }
    };
}

fn names(objects: &[Ref]) -> impl Iterator<Item = &str> {
    objects.iter().map(|object| &*object.name)
}

impl Row for PluginReport {
    object_row_basics!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => (it.health, Natural(&it.this.id)))),
        ("id", by!(it => Natural(&it.this.id))),
        ("mode", by!(it => it.mode)),
        ("volumes", by!(it => it.volumes)),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        let mut words = vec![&*self.this.id];
        if let Some(provider) = &self.provider {
            words.push(provider);
        }
        words.extend(names(&self.jobs));
        words.into_iter()
    }
}

impl Row for VolumeReport {
    object_row_basics!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => (it.health, Natural(&it.this.id)))),
        ("id", by!(it => Natural(&it.this.id))),
        ("namespace", by!(it => &it.this.namespace)),
        ("plugin", by!(it => Natural(&it.plugin.id))),
        ("claims", by!(it => it.claims.len())),
        ("name", by!(it => Natural(&it.spec().name))),
        ("size", by!(it => it.size())),
        (
            "use",
            by!(it => it.usage.as_ref().map(|it| (it.percent(), it.bytes_used))),
        ),
        ("unclaimed", by!(it => it.unclaimed_since.map(Reverse))),
        // A volume without a snapshot counts as having the oldest.
        (
            "snapshot",
            by!(it => Reverse(it.snapshots.and_then(|it| it.newest_at))),
        ),
    ];
    const OWN_FILTERS: &[&str] = &[
        "min_size",
        "min_use",
        "min_unclaimed",
        "min_snapshot_age",
        "full_within",
    ];

    fn meets(&self, minimum: Minimum) -> bool {
        minimum.admits(
            self.size(),
            self.usage.as_deref(),
            self.unclaimed_since,
            self.snapshots,
        )
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let spec = self.spec();
        let mut words = vec![
            &*self.this.id,
            &spec.name,
            &self.plugin.id,
            &spec.external_id,
        ];
        words.extend(self.claims.iter().map(|claim| &*claim.allocation.id));
        for claim in &self.claims {
            if let Some(node) = &claim.node {
                words.extend([&*node.name, &node.id]);
            }
            if let Some(job) = &claim.job {
                words.extend([&*job.name, &job.id]);
            }
        }
        words.into_iter()
    }
}

impl Row for HostVolumeReport {
    object_row_basics!();
    const SORTS: &[(&str, Comparison<Self>)] = &[
        (
            "health",
            by!(it => (it.health, !it.is_needed, Natural(&it.this.name), node_name(it))),
        ),
        ("name", by!(it => (Natural(&it.this.name), node_name(it)))),
        ("id", by!(it => &it.this.id)),
        ("node", by!(it => (node_name(it), Natural(&it.this.name)))),
        ("kind", by!(it => it.kind)),
        ("namespace", by!(it => &it.this.namespace)),
        (
            "use",
            by!(it => it.usage.as_ref().map(|it| (it.percent(), it.bytes_used))),
        ),
        ("jobs", by!(it => it.jobs.len())),
    ];
    const OWN_FILTERS: &[&str] = &["kind", "min_use", "full_within"];

    fn meets(&self, minimum: Minimum) -> bool {
        minimum.admits(self.capacity_bytes, self.usage.as_deref(), None, None)
    }

    fn host_volume_kind(&self) -> Option<HostVolumeKind> {
        Some(self.kind)
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let mut words = vec![&*self.this.name, &self.this.id];
        if let Some(node) = &self.node {
            words.extend([&*node.name, &node.id]);
        }
        words.extend(self.path.as_deref());
        words.extend(names(&self.jobs));
        words.extend(self.allocations.iter().map(|it| &*it.id));
        words.into_iter()
    }
}

fn node_name(volume: &HostVolumeReport) -> Option<Natural<'_>> {
    volume.node.as_ref().map(|node| Natural(&node.name))
}

impl Row for Departed {
    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("newest", by!(it => Reverse(it.left_at))),
        ("id", by!(it => Natural(&it.this.id))),
        ("namespace", by!(it => &it.this.namespace)),
        ("plugin", by!(it => Natural(&it.plugin.id))),
        ("size", by!(it => it.capacity_bytes)),
    ];

    fn tone(&self) -> Tone {
        if self.restorable {
            Tone::Neutral
        } else {
            Tone::Warning
        }
    }

    fn namespace(&self) -> Option<&str> {
        self.this.namespace.as_deref()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        [
            &*self.this.id,
            &self.volume_name,
            &self.plugin.id,
            &self.external_id,
        ]
        .into_iter()
        .chain(self.last_holder.iter().map(|it| &*it.id))
    }
}

impl Row for UnregisteredDisk {
    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("id", by!(it => (Natural(&it.external_id), &it.plugin.id))),
        ("plugin", by!(it => Natural(&it.plugin.id))),
        ("size", by!(it => it.capacity_bytes)),
    ];

    fn tone(&self) -> Tone {
        if self.may_be_in_use || !self.attached_to.is_empty() {
            Tone::Warning
        } else {
            Tone::Neutral
        }
    }

    fn namespace(&self) -> Option<&str> {
        self.was.as_ref()?.this.namespace.as_deref()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let former = self
            .was
            .iter()
            .flat_map(|was| [&*was.this.id, &was.volume_name]);
        [&*self.external_id, &self.plugin.id]
            .into_iter()
            .chain(former)
            .chain(self.attached_to.iter().map(String::as_str))
    }
}

impl Row for Doubt {
    const SORTS: &[(&str, Comparison<Self>)] = &[
        (
            "node",
            by!(it => (it.writer.node.as_ref().map(|node| Natural(&node.name)), it.writer.since)),
        ),
        ("newest", by!(it => Reverse(it.writer.since))),
        (
            "volume",
            by!(it => it.writer.volume.as_ref().map(|volume| Natural(&volume.id))),
        ),
    ];

    fn tone(&self) -> Tone {
        if self.registered {
            Tone::Warning
        } else {
            Tone::Neutral
        }
    }

    fn namespace(&self) -> Option<&str> {
        self.writer.volume.as_ref()?.namespace.as_deref()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let mut words = Vec::new();
        if let Some(volume) = &self.writer.volume {
            words.extend([&*volume.id, &volume.name]);
        }
        for party in self.writer.parties() {
            words.extend([&*party.id, &party.name]);
        }
        words.push(&self.external_id);
        words.into_iter()
    }
}

impl Row for JobReport {
    object_row_basics!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => (it.health, Natural(&it.this.id)))),
        ("id", by!(it => Natural(&it.this.id))),
        ("namespace", by!(it => &it.this.namespace)),
        ("status", by!(it => it.status.to_string())),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        once(&*self.this.id)
            .chain(names(&self.plugins))
            .chain(names(&self.volumes))
            .chain(names(&self.host_volumes))
    }
}

impl Row for AllocationReport {
    object_row_basics!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        (
            "health",
            by!(it => (it.health, Natural(&it.job.id), Natural(&it.node.name))),
        ),
        ("id", by!(it => &it.this.id)),
        ("namespace", by!(it => &it.this.namespace)),
        ("job", by!(it => Natural(&it.job.id))),
        ("node", by!(it => Natural(&it.node.name))),
        ("status", by!(it => it.phase)),
        ("since", by!(it => it.since)),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        [
            &*self.this.id,
            &self.facts.name,
            &self.node.name,
            &self.node.id,
        ]
        .into_iter()
        .chain(names(&self.plugins))
        .chain(names(&self.volumes))
        .chain(names(&self.host_volumes))
    }
}

impl Row for NodeReport {
    object_row_basics!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => (it.health, Natural(&it.this.name)))),
        ("name", by!(it => Natural(&it.this.name))),
        ("id", by!(it => &it.this.id)),
        ("datacenter", by!(it => Natural(&it.datacenter))),
        ("volumes", by!(it => it.volumes.len())),
        (
            "probe",
            by!(it => it.probe.as_ref().map(|probe| probe.reporting)),
        ),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.this.id, &self.this.name, &self.datacenter]
            .into_iter()
            .chain(self.plugins.iter().map(|it| &*it.plugin.id))
    }
}

impl Row for Finding {
    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => it.rank())),
        ("id", by!(it => &it.id)),
        ("code", by!(it => it.code.to_string())),
        ("since", by!(it => it.since)),
    ];

    // A plugin's filter also keeps the findings about its volumes, jobs and nodes. Any other filter
    // keeps only the findings that touch the named object.
    const MATCHES_FILTER: Option<fn(&Self, &FilterMatches) -> bool> = Some(|finding, matches| {
        let is_by_plugin = matches.named.iter().any(|it| it.kind == Kind::Plugin);
        (is_by_plugin && matches.related.contains(&finding.subject))
            || finding.touches().any(|it| matches.named.contains(it))
    });

    fn tone(&self) -> Tone {
        self.severity.ceiling().into()
    }

    fn namespace(&self) -> Option<&str> {
        self.subject.namespace.as_deref()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.id, self.summary.text()].into_iter()
    }
}

impl Row for Run {
    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("newest", |a, b| b.started_at.cmp(&a.started_at)),
        ("action", by!(it => it.plan.action.verb())),
        ("id", by!(it => &it.id)),
        ("health", by!(it => it.tone())),
    ];

    fn tone(&self) -> Tone {
        self.state.into()
    }

    fn namespace(&self) -> Option<&str> {
        self.plan.target.namespace.as_deref()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let (plan, closed) = (&self.plan, self.closed.as_ref());
        let mut words = vec![
            &*self.id,
            &plan.target.id,
            &plan.target.name,
            &self.actor,
            plan.action.verb(),
            plan.action.into(),
            self.state.into(),
        ];
        words.extend(self.reason.as_deref());
        words.extend(self.cancelled_by.as_deref());
        words.extend(closed.and_then(|it| it.by.as_deref()));
        words.extend(plan.affected.iter().map(|it| it.text()));
        words.extend(self.outcome.as_ref().map(|it| it.text()));
        words.extend(closed.map(|it| it.text.text()));
        words.into_iter()
    }
}

impl Row for Incident {
    const SORTS: &[(&str, Comparison<Self>)] = &[
        (
            "newest",
            by!(it => (it.ended_at.is_some(), Reverse(it.since))),
        ),
        ("health", by!(it => it.severity)),
        ("code", by!(it => it.code.to_string())),
    ];

    fn tone(&self) -> Tone {
        if self.ended_at.is_some() {
            Tone::Neutral
        } else {
            self.severity.into()
        }
    }

    fn namespace(&self) -> Option<&str> {
        self.subject.as_ref()?.namespace.as_deref()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.id, &self.finding]
            .into_iter()
            .chain(self.found.iter().map(|it| it.summary.text()))
    }
}

impl Row for Entry {
    const SORTS: &[(&str, Comparison<Self>)] = &[("newest", by!(it => it.position))];

    fn tone(&self) -> Tone {
        self.tone
    }

    fn namespace(&self) -> Option<&str> {
        None
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let mut words = vec![self.text.text()];
        if let Some(cause) = &self.cause {
            words.push(cause.text());
        }
        words.into_iter()
    }
}
