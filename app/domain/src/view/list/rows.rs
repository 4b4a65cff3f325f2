//! How each kind of row is searched and sorted.

use std::cmp::Reverse;

use super::least::Least;
use super::row::{Circle, Comparison, Row};
use crate::alerts::Incident;
use crate::diagnosis::Finding;
use crate::names::{Kind, Natural, Ref};
use crate::plans::Run;
use crate::state::{AllocationReport, JobReport, NodeReport, PluginReport, VolumeReport};
use crate::text::Sentence;
use crate::view::departed::Departed;
use crate::view::doubt::Doubt;
use crate::view::timeline::Entry;
use crate::view::tone::Tone;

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

macro_rules! an_object {
    () => {
        const IS_IN: Option<fn(&Self, &Circle) -> bool> =
            Some(|it, circle| circle.around.contains(&it.this));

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
    an_object!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => (it.health, Natural(&it.this.id)))),
        ("id", by!(it => Natural(&it.this.id))),
        ("mode", by!(it => it.mode)),
        ("volumes", by!(it => it.volumes)),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.this.id]
            .into_iter()
            .chain(self.provider.as_deref())
            .chain(names(&self.jobs))
    }
}

impl Row for VolumeReport {
    an_object!();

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
    ];
    const HAS_AT_LEAST: Option<fn(Least, &Self) -> bool> = Some(Least::admits);

    fn words(&self) -> impl Iterator<Item = &str> {
        let places = self
            .claims
            .iter()
            .flat_map(|claim| claim.node.iter().chain(&claim.job));
        [
            &*self.this.id,
            &self.spec().name,
            &self.plugin.id,
            &self.spec().external_id,
        ]
        .into_iter()
        .chain(self.claims.iter().map(|claim| &*claim.allocation.id))
        .chain(places.flat_map(|it| [&*it.name, &it.id]))
    }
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
        let objects = self.writer.volume.iter().chain(self.writer.parties());
        objects
            .flat_map(|it| [&*it.id, &*it.name])
            .chain([&*self.external_id])
    }
}

impl Row for JobReport {
    an_object!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => (it.health, Natural(&it.this.id)))),
        ("id", by!(it => Natural(&it.this.id))),
        ("namespace", by!(it => &it.this.namespace)),
        ("status", by!(it => it.status.to_string())),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.this.id]
            .into_iter()
            .chain(names(&self.plugins))
            .chain(names(&self.volumes))
    }
}

impl Row for AllocationReport {
    an_object!();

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
    }
}

impl Row for NodeReport {
    an_object!();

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

    const IS_IN: Option<fn(&Self, &Circle) -> bool> = Some(|finding, circle| {
        circle.around.contains(&finding.subject)
            && circle.centre.iter().any(|it| it.kind == Kind::Plugin)
            || finding.touches().any(|it| circle.centre.contains(it))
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
        [
            &*self.id,
            &self.plan.target.id,
            &self.plan.target.name,
            &self.actor,
            self.plan.action.verb(),
        ]
        .into_iter()
        .chain([<&str>::from(self.plan.action), self.state.into()])
        .chain(
            [&self.reason, &self.cancelled_by]
                .into_iter()
                .chain(self.closed.iter().map(|it| &it.by))
                .flatten()
                .map(String::as_str),
        )
        .chain(
            self.plan
                .affected
                .iter()
                .chain(&self.outcome)
                .chain(self.closed.iter().map(|it| &it.text))
                .map(Sentence::text),
        )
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
    const SORTS: &[(&str, Comparison<Self>)] = &[("newest", by!(it => it.age))];

    fn tone(&self) -> Tone {
        self.tone
    }

    fn namespace(&self) -> Option<&str> {
        None
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        [&self.text]
            .into_iter()
            .chain(&self.cause)
            .map(Sentence::text)
    }
}
