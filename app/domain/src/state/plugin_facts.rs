//! Collects everything in the facts that mentions one plugin. Nomad's own record of a plugin can be
//! missing or wrong, so the plugin is judged from all of this.

use std::collections::BTreeMap;

use super::claim::{ClaimReport, Claimed};
use super::index::Index;
use crate::facts::{Allocation, Group, Job, Plugin, PluginDetail, Serves};
use crate::names::PluginId;

#[derive(Default)]
pub(super) struct PluginFacts<'a> {
    /// Nomad's record of the plugin, if Nomad lists it.
    pub listed: Option<&'a Plugin>,
    /// The groups that have a `csi_plugin` block for it.
    pub declarations: Vec<(&'a Job, &'a Group, Serves)>,
    /// The allocations that run or ran it, oldest first within each job.
    pub allocations: Vec<(&'a Allocation, Serves)>,
    /// How many volumes need it. A placeholder is never mounted, so it needs no plugin.
    pub volumes: usize,
    has_placeholder: bool,
    pub claims: Vec<&'a ClaimReport>,
}

impl<'a> PluginFacts<'a> {
    /// Every plugin of which more is left than allocations that have ended.
    pub fn collect(index: &Index<'a>, volumes: &'a [Claimed]) -> BTreeMap<&'a PluginId, Self> {
        let mut all = BTreeMap::<&PluginId, Self>::new();
        for plugin in index.facts.plugins.values() {
            all.entry(&plugin.id).or_default().listed = Some(plugin);
        }
        for job in index.facts.jobs.values() {
            for group in job.groups() {
                for task in &group.plugins {
                    let plugin = all.entry(&task.plugin).or_default();
                    plugin.declarations.push((job, group, task.serves));
                }
            }
        }
        for Claimed { volume, claims, .. } in volumes {
            let plugin = all.entry(&volume.spec.plugin).or_default();
            if volume.is_placeholder() {
                plugin.has_placeholder = true;
            } else {
                plugin.volumes += 1;
            }
            plugin.claims.extend(claims);
        }
        for &alloc in index.allocations_by_job.values().flatten() {
            for task in alloc.plugins() {
                let plugin = all.entry(&task.plugin).or_default();
                plugin.allocations.push((alloc, task.serves));
            }
        }
        all.retain(|_, plugin| plugin.still_exists());
        all
    }

    fn still_exists(&self) -> bool {
        let has_process = self.allocations.iter().any(|(alloc, _)| !alloc.has_ended());
        let has_volume = self.volumes > 0 || self.has_placeholder;
        self.listed.is_some() || !self.declarations.is_empty() || has_volume || has_process
    }

    /// The declarations of the jobs that are meant to run.
    pub fn active(&self) -> impl Iterator<Item = &(&'a Job, &'a Group, Serves)> {
        self.declarations
            .iter()
            .filter(|(job, ..)| job.wants_to_run())
    }

    pub fn detail(&self) -> Option<&'a PluginDetail> {
        self.listed?.detail.as_ref()
    }
}
