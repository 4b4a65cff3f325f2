//! Asks the storage providers for their volume snapshots: rarely while nothing happens, and whenever
//! an action rests on the list. A list that cannot be read is recorded as such, and is no gap.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use domain::facts::{Feature, SnapshotList};
use domain::{Facts, PluginId, survey};
use jiff::SignedDuration;
use tokio::time::{Instant, sleep};

use super::watcher::Watcher;
use crate::store::{self, Store};
use crate::{clock, nomad};

const PAUSE: Duration = Duration::from_secs(1);

/// Asks each provider once in every `interval`, or never if that is zero.
pub async fn follow_snapshots(watcher: Arc<Watcher>, store: Store, interval: SignedDuration) {
    if interval.is_zero() {
        return std::future::pending().await;
    }
    // When each plugin was last tried, and whether it had a controller that could list then.
    let mut tried = HashMap::<PluginId, (Instant, bool)>::new();
    loop {
        for (plugin, can_list) in plugins(&watcher) {
            let is_due = tried.get(&plugin).is_none_or(|(at, could_list)| {
                *could_list != can_list || can_list && at.elapsed() >= interval.unsigned_abs()
            });
            if is_due {
                list_snapshots(&watcher, &store, &plugin).await;
                tried.insert(plugin, (Instant::now(), can_list));
            }
        }
        sleep(PAUSE).await;
    }
}

/// The plugins that can list snapshots or once could, each with whether it can now.
fn plugins(watcher: &Watcher) -> Vec<(PluginId, bool)> {
    let report = watcher.publisher.latest().report;
    if report.stale {
        return Vec::new();
    }
    let facts = &report.facts;
    let mut plugins: Vec<_> = facts
        .plugins
        .keys()
        .chain(facts.disks.snapshots.plugins())
        .collect();
    plugins.sort();
    plugins.dedup();
    let with_support = |plugin: &PluginId| {
        (
            plugin.clone(),
            facts.supports(plugin, Feature::ListSnapshots),
        )
    };
    plugins.into_iter().map(with_support).collect()
}

/// Reads the plugin's list into the survey and the data folder. The next report has it.
pub async fn list_snapshots(watcher: &Watcher, store: &Store, plugin: &PluginId) {
    let facts = watcher.publisher.latest().report.facts.clone();
    let Some(list) = read_list(watcher, &facts, plugin).await else {
        return;
    };
    let list = Arc::new(list);
    watcher.publisher.survey(|survey| {
        survey
            .snapshots
            .add_list(plugin, list.clone(), clock::now())
    });
    // The stored list serves only other processes and the next start, so a failure can pass.
    let plugin = plugin.clone();
    let _ = store
        .with(move |folder| store::snapshots::save_list(folder, &plugin, &list))
        .await;
}

/// `None` for a plugin that cannot list, and never could.
async fn read_list(watcher: &Watcher, facts: &Facts, plugin: &PluginId) -> Option<SnapshotList> {
    let asked_at = clock::now();
    let earlier = || {
        watcher
            .publisher
            .survey(|survey| survey.snapshots.list(plugin).cloned())
    };
    if !facts.supports(plugin, Feature::ListSnapshots) {
        let why = "the plugin has no healthy controller that lists volume snapshots";
        return Some(SnapshotList::failed(Some(earlier()?), why.into(), asked_at));
    }
    // Nomad gives every snapshot to a token that may list the volumes of any one namespace.
    let readable = facts.volumes.keys().next();
    let namespace = readable.map_or("default", |key| key.namespace.as_str());
    Some(
        match nomad::snapshot_list(&watcher.nomad, plugin, namespace).await {
            Ok(snapshots) => SnapshotList {
                only_host: survey::only_host(facts, plugin),
                ..SnapshotList::new(snapshots, asked_at, survey::lists_by_host(facts, plugin))
            },
            Err(error) => {
                tracing::warn!(
                    "The volume snapshots of plugin {:?} cannot be listed: {error}",
                    plugin.as_str()
                );
                SnapshotList::failed(earlier(), error.to_string(), asked_at)
            }
        },
    )
}
