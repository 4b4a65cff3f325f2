//! How each kind of row is searched and sorted.

use super::{Comparison, Row};
use crate::finding::Finding;
use crate::report::{AllocationReport, JobReport, NodeReport, PluginReport, VolumeReport};
use crate::{Health, Ref};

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
        type Id = Ref;

        fn id(&self) -> &Ref {
            &self.this
        }

        fn health(&self) -> Health {
            self.health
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
        ("health", by!(it => it.health)),
        ("id", by!(it => &it.this.id)),
        ("mode", by!(it => it.mode)),
        ("volumes", by!(it => it.volumes)),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.this.id].into_iter().chain(self.provider.as_deref()).chain(names(&self.jobs))
    }
}

impl Row for VolumeReport {
    an_object!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => it.health)),
        ("id", by!(it => &it.this.id)),
        ("namespace", by!(it => &it.this.namespace)),
        ("plugin", by!(it => &it.plugin)),
        ("claims", by!(it => it.claims.len())),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        let holders =
            self.claims.iter().flat_map(|claim| [Some(&claim.allocation), claim.node.as_ref(), claim.job.as_ref()]);
        [&*self.this.id, &self.plugin.id, &self.spec().external_id]
            .into_iter()
            .chain(holders.flatten().map(|it| &*it.name))
    }
}

impl Row for JobReport {
    an_object!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => it.health)),
        ("id", by!(it => &it.this.id)),
        ("namespace", by!(it => &it.this.namespace)),
        ("status", by!(it => &it.status)),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.this.id].into_iter().chain(names(&self.plugins)).chain(names(&self.volumes))
    }
}

impl Row for AllocationReport {
    an_object!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => (it.health, &it.job, &it.node.name))),
        ("id", by!(it => &it.this.id)),
        ("namespace", by!(it => &it.this.namespace)),
        ("job", by!(it => &it.job.id)),
        ("node", by!(it => &it.node.name)),
        ("status", by!(it => it.phase)),
        ("since", by!(it => it.since)),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.this.id, &self.facts.name, &self.node.name]
            .into_iter()
            .chain(names(&self.plugins))
            .chain(names(&self.volumes))
    }
}

impl Row for NodeReport {
    an_object!();

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => (it.health, &it.this.name))),
        ("name", by!(it => &it.this.name)),
        ("id", by!(it => &it.this.id)),
        ("datacenter", by!(it => &it.datacenter)),
        ("volumes", by!(it => it.volumes.len())),
    ];

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.this.id, &self.this.name, &self.datacenter]
            .into_iter()
            .chain(self.plugins.iter().map(|it| &*it.plugin.id))
    }
}

impl Row for Finding {
    type Id = str;

    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("health", by!(it => (it.severity, it.caused_by.is_some(), it.code))),
        ("id", by!(it => &it.id)),
        ("code", by!(it => it.code.to_string())),
        ("since", by!(it => it.since)),
    ];

    fn id(&self) -> &str {
        &self.id
    }

    fn health(&self) -> Health {
        self.severity.health()
    }

    fn namespace(&self) -> Option<&str> {
        self.subject.namespace.as_deref()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.id, self.summary.text()].into_iter()
    }
}
