//! Finds out whether a volume that someone else removed from Nomad was deregistered or deleted, by
//! asking its provider.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use domain::plans::{DiskFate, SavedVolume};
use domain::{Key, PluginId, survey};
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use super::watcher::Watcher;
use crate::store::{self, Store};
use crate::{clock, nomad};

/// The wait before asking, so that volumes which leave together cost one list, and before trying
/// again when Nomad or the data folder cannot be read.
const PAUSE: Duration = Duration::from_secs(5);
/// Only this many of the latest saved volumes are considered.
const MAX_VOLUMES: u32 = 100;

/// Asks once about each departure. It looks for departures at the start, and then whenever one is
/// saved. An `interval` of zero means that providers are never asked.
pub async fn follow_departures(watcher: Arc<Watcher>, store: Store, interval: SignedDuration) {
    if interval.is_zero() {
        return std::future::pending().await;
    }
    let mut asked = BTreeSet::<(Key, Timestamp)>::new();
    loop {
        sleep(PAUSE).await;
        if watcher.publisher.latest().report.stale {
            continue;
        }
        let Ok(saved_volumes) = store
            .with(|folder| store::volumes::saved_volumes(folder, MAX_VOLUMES))
            .await
        else {
            continue;
        };
        asked.retain(|(_, saved_at)| is_recent(*saved_at));
        let mut by_plugin = BTreeMap::<PluginId, Vec<_>>::new();
        for saved in saved_volumes {
            let needs_answer = saved.fate() == DiskFate::Unknown && is_recent(saved.saved_at);
            if needs_answer && asked.insert((saved.spec.key.clone(), saved.saved_at)) {
                by_plugin
                    .entry(saved.spec.plugin.clone())
                    .or_default()
                    .push(saved);
            }
        }
        for (plugin, volumes) in by_plugin {
            record_disk_fates(&watcher, &store, &plugin, volumes).await;
        }
        watcher.publisher.departure_saved.notified().await;
    }
}

fn is_recent(saved_at: Timestamp) -> bool {
    clock::now().duration_since(saved_at) < survey::DEPARTURE_KEPT_FOR
}

/// Lists the plugin's disks, and notes in each saved volume whether its disk is still there.
/// `volumes` must not be empty.
async fn record_disk_fates(
    watcher: &Watcher,
    store: &Store,
    plugin: &PluginId,
    volumes: Vec<SavedVolume>,
) {
    let facts = watcher.publisher.latest().report.facts.clone();
    if !survey::can_list(&facts, plugin) {
        return;
    }
    let namespace = &volumes[0].spec.key.namespace;
    let Ok(listed) = nomad::provider_list(&watcher.nomad, plugin, namespace).await else {
        return;
    };
    // The list of unregistered disks must not go on showing a disk that was deleted.
    watcher.publisher.survey(|survey| {
        survey
            .providers
            .record_list(&facts, plugin, listed.clone(), clock::now())
    });
    for saved in volumes {
        let exists = watcher
            .publisher
            .survey(|survey| survey.providers.disk_exists(&facts, &saved.spec, &listed));
        let disk = match exists {
            Some(true) => DiskFate::Kept,
            Some(false) => DiskFate::Deleted,
            None => continue,
        };
        let amended = SavedVolume { disk, ..saved };
        if store
            .with(move |folder| store::volumes::amend_save(folder, &amended))
            .await
            .is_ok()
        {
            watcher.publisher.announce_change();
        }
    }
}
