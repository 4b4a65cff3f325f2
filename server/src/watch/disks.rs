//! Asks Nomad's clients and the storage providers about the disks, at a rate that does not grow
//! with the cluster. Both sources are optional, so a failure leaves a figure old or absent, and is
//! no gap. A provider's failure is recorded for those who would delete a disk.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use domain::survey::{self, ClientSchedule};
use domain::{Facts, Name, NodeId, PluginId, Ref};
use futures::{StreamExt, stream};
use jiff::SignedDuration;
use tokio::time::{sleep, timeout};

use super::publisher::Publisher;
use super::watcher::Watcher;
use crate::{clock, nomad};

const PAUSE: Duration = Duration::from_secs(1);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(3);
/// The limits of [`survey_once`].
const SURVEY_TIMEOUT: Duration = Duration::from_secs(8);
const PARALLEL_CLIENTS: usize = 6;
const PARALLEL_PROVIDERS: usize = 2;

/// Asks at most one client a second for its disk statistics.
pub async fn follow_statistics(watcher: Arc<Watcher>) {
    let mut schedule = ClientSchedule::default();
    loop {
        if let Some(node) = next_client(&watcher.publisher, &mut schedule) {
            let has_answered = ask_client(&watcher, &node).await;
            schedule.note_asked(node, clock::now(), has_answered);
        }
        sleep(PAUSE).await;
    }
}

fn next_client(publisher: &Publisher, schedule: &mut ClientSchedule) -> Option<NodeId> {
    let report = publisher.latest().report;
    if report.stale {
        return None;
    }
    publisher.survey(|survey| schedule.next(&report, survey, clock::now()))
}

/// Asks each provider for its list of disks once in every `interval`, or never if that is zero.
pub async fn follow_providers(watcher: Arc<Watcher>, interval: SignedDuration) {
    if interval.is_zero() {
        return std::future::pending().await;
    }
    let mut asked_at = HashMap::<PluginId, Instant>::new();
    loop {
        let report = watcher.publisher.latest().report;
        let plugins = if report.stale {
            Default::default()
        } else {
            survey::plugins_to_ask(&report.facts)
        };
        // A report is large, so it is not held while waiting.
        drop(report);
        for (plugin, namespace) in plugins {
            if asked_at
                .get(&plugin)
                .is_none_or(|at| at.elapsed() >= interval.unsigned_abs())
            {
                ask_provider(&watcher, &plugin, &namespace).await;
                asked_at.insert(plugin, Instant::now());
            }
        }
        sleep(PAUSE).await;
    }
}

/// For a command that reads Nomad once. Asks each client, and each provider that a dashboard with
/// the same data folder has not asked within `interval`. Returns whether any of them answered.
pub async fn survey_once(watcher: &Watcher, interval: SignedDuration) -> bool {
    let report = watcher.publisher.latest().report;
    let nodes = survey::clients_to_ask(&report).map(|node| NodeId::from(&node.this));
    let clients = stream::iter(nodes)
        .map(async |node| ask_client(watcher, &node).await)
        .buffer_unordered(PARALLEL_CLIENTS);

    let mut plugins = survey::plugins_to_ask(&report.facts);
    plugins.retain(|plugin, _| {
        let has_volumes = report
            .plugins
            .get(&Ref::plugin(plugin))
            .is_some_and(|it| it.volumes > 0);
        has_volumes && !interval.is_zero() && !was_asked_within(&report.facts, plugin, interval)
    });
    let providers = stream::iter(plugins)
        .map(async |(plugin, namespace)| ask_provider(watcher, &plugin, &namespace).await)
        .buffer_unordered(PARALLEL_PROVIDERS);

    let answers: Vec<bool> = stream::select(clients, providers)
        .take_until(sleep(SURVEY_TIMEOUT))
        .collect()
        .await;
    answers.contains(&true)
}

/// For an action that cannot wait for their turn: asks the clients that have the volume mounted, and
/// its provider, unless that is known to have a disk of `expected_bytes` already. The next report
/// has their answers.
pub async fn measure_volume(watcher: &Watcher, volume: &Ref, expected_bytes: Option<u64>) {
    let report = watcher.publisher.latest().report;
    let Some(volume) = report.volumes.get(volume) else {
        return;
    };
    let spec = volume.spec();
    let has_told = expected_bytes.is_some() && volume.size_at_provider() >= expected_bytes;
    let provider = async {
        if watcher.asks_providers && !has_told && survey::can_list(&report.facts, &spec.plugin) {
            ask_provider(watcher, &spec.plugin, &spec.key.namespace).await;
        }
    };
    // All holders have the same file system, so one answer is enough.
    let holders: Vec<_> = survey::clients_to_ask(&report)
        .filter(|node| node.volumes.contains(&volume.this))
        .map(|node| NodeId::from(&node.this))
        .collect();
    let client = async {
        for node in holders {
            if ask_client(watcher, &node).await {
                break;
            }
        }
    };
    let _ = timeout(SURVEY_TIMEOUT, futures::future::join(provider, client)).await;
}

fn was_asked_within(facts: &Facts, plugin: &PluginId, interval: SignedDuration) -> bool {
    facts.disks.provider.iter().any(|(key, word)| {
        let is_of_plugin = facts
            .volumes
            .get(key)
            .is_some_and(|it| it.spec.plugin == *plugin);
        is_of_plugin && clock::now().duration_since(word.asked_at).abs() < interval
    })
}

/// Returns whether the client answered.
async fn ask_client(watcher: &Watcher, node: &NodeId) -> bool {
    let Ok(Ok(disks)) = timeout(CLIENT_TIMEOUT, nomad::disk_statistics(&watcher.nomad, node)).await
    else {
        return false;
    };

    watcher
        .publisher
        .survey(|survey| survey.record_statistics(node, clock::now(), disks));
    true
}

/// Returns whether the provider answered.
async fn ask_provider(watcher: &Watcher, plugin: &PluginId, namespace: &Name) -> bool {
    let listed = match nomad::provider_list(&watcher.nomad, plugin, namespace).await {
        Ok(listed) => listed,
        Err(error) => {
            tracing::warn!(
                "The provider of plugin {:?} cannot be asked: {error}",
                plugin.as_str()
            );
            watcher.publisher.survey(|survey| {
                survey
                    .providers
                    .record_failure(plugin, error.to_string(), clock::now())
            });
            return false;
        }
    };
    let facts = watcher.publisher.latest().report.facts.clone();
    watcher.publisher.survey(|survey| {
        survey
            .providers
            .record_list(&facts, plugin, listed, clock::now())
    });
    true
}
