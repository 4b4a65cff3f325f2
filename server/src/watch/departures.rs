//! Asks the provider whether a volume that left Nomad by other hands was deregistered or deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use domain::plans::{DiskFate, SavedVolume};
use domain::{Key, PluginId, survey};
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use super::watcher::Watcher;
use crate::clock;
use crate::store::Store;

const PAUSE: Duration = Duration::from_secs(5);
const MOST: u32 = 100;
/// Of one that left longer ago, the list would say what has happened to its disk since.
const RECENT: SignedDuration = SignedDuration::from_hours(1);

/// An `interval` of zero means that providers are never asked.
pub async fn follow_departures(watcher: Arc<Watcher>, store: Store, interval: SignedDuration) {
    let mut asked = BTreeSet::<(Key, Timestamp)>::new();
    // What the providers last said of each volume. The survey forgets that when the volume leaves.
    let (mut words, mut heard) = (BTreeMap::new(), Arc::default());
    loop {
        sleep(PAUSE).await;
        let latest = watcher.publisher.survey(|survey| survey.provider.clone());
        if !Arc::ptr_eq(&latest, &heard) {
            words.extend(latest.iter().map(|(key, word)| (key.clone(), word.clone())));
            heard = latest;
        }
        if interval.is_zero() || watcher.publisher.latest().report.stale {
            continue;
        }
        let is_recent = |at: Timestamp| clock::now().duration_since(at) < RECENT;
        asked.retain(|(_, at)| is_recent(*at));
        let mut by_plugin = BTreeMap::<PluginId, Vec<_>>::new();
        for saved in store
            .with(|folder| folder.saved_volumes(MOST))
            .await
            .unwrap_or_default()
        {
            let is_open = saved.fate() == DiskFate::Unknown && is_recent(saved.saved_at);
            if is_open && asked.insert((saved.spec.key.clone(), saved.saved_at)) {
                let was_listed = words
                    .remove(&saved.spec.key)
                    .is_some_and(|word| word.external_id == saved.spec.external_id);
                by_plugin
                    .entry(saved.spec.plugin.clone())
                    .or_default()
                    .push((saved, was_listed));
            }
        }
        for (plugin, volumes) in by_plugin {
            ask(&watcher, &store, &plugin, volumes).await;
        }
    }
}

/// Each volume comes with whether its provider has listed its disk before.
async fn ask(
    watcher: &Watcher,
    store: &Store,
    plugin: &PluginId,
    volumes: Vec<(SavedVolume, bool)>,
) {
    let facts = watcher.publisher.latest().report.facts.clone();
    let listed = match survey::can_list(&facts, plugin) {
        true => watcher
            .nomad
            .provider_list(plugin, &volumes[0].0.spec.key.namespace)
            .await
            .ok(),
        false => None,
    };
    for (saved, was_listed) in volumes {
        let disk = match listed
            .as_ref()
            .and_then(|listed| survey::disk_exists(&facts, &saved.spec, was_listed, listed))
        {
            Some(true) => DiskFate::Kept,
            Some(false) => DiskFate::Deleted,
            None => continue,
        };
        if store
            .with(move |folder| folder.amend_save(&SavedVolume { disk, ..saved }))
            .await
            .is_ok()
        {
            watcher.publisher.announce_change();
        }
    }
}
