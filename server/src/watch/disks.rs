//! Asks Nomad's clients and the storage providers about the disks, on a budget that no size of cluster changes. Both are
//! optional, so a failure leaves a figure old or absent, and is no gap.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use domain::facts::Meter;
use domain::survey::{self, Turns};
use domain::{Facts, Name, NodeId, PluginId};
use futures::StreamExt;
use jiff::SignedDuration;
use tokio::time::{sleep, timeout};

use super::watcher::Watcher;
use crate::clock;

const PAUSE: Duration = Duration::from_secs(1);
const CLIENT_PATIENCE: Duration = Duration::from_secs(3);
/// For all that a single look asks.
const PATIENCE: Duration = Duration::from_secs(8);
const PARALLEL: usize = 6;

pub async fn follow_statistics(watcher: Arc<Watcher>) {
    let mut turns = Turns::default();
    loop {
        let report = Some(watcher.publisher.latest().report).filter(|report| !report.stale);
        if let Some(node) = report.and_then(|report| {
            watcher
                .publisher
                .survey(|survey| turns.next(&report, survey, clock::now()))
        }) {
            let has_answered = ask_client(&watcher, &node).await;
            turns.note(node, clock::now(), has_answered);
        }
        sleep(PAUSE).await;
    }
}

pub async fn follow_providers(watcher: Arc<Watcher>, interval: SignedDuration) {
    let mut asked = HashMap::<PluginId, Instant>::new();
    loop {
        let report = Some(watcher.publisher.latest().report)
            .filter(|report| !report.stale && !interval.is_zero());
        for (plugin, namespace) in report
            .map(|report| survey::plugins_to_ask(&report.facts))
            .unwrap_or_default()
        {
            if asked
                .get(&plugin)
                .is_none_or(|at| at.elapsed() >= interval.unsigned_abs())
            {
                ask_provider(&watcher, &plugin, &namespace).await;
                asked.insert(plugin, Instant::now());
            }
        }
        sleep(PAUSE).await;
    }
}

/// Asks each node once, and each provider that a server has not just asked. Returns whether any had something to say.
pub async fn survey_once(watcher: &Watcher, interval: SignedDuration) -> bool {
    let report = watcher.publisher.latest().report;
    let clients = futures::stream::iter(Turns::nodes(&report).map(|node| NodeId::from(&node.this)));
    let clients = clients
        .map(async |node| ask_client(watcher, &node).await)
        .buffer_unordered(PARALLEL);
    let is_due =
        |plugin: &PluginId| !interval.is_zero() && !has_been_asked(&report.facts, plugin, interval);
    let providers = futures::stream::iter(
        survey::plugins_to_ask(&report.facts)
            .into_iter()
            .filter(|(plugin, _)| is_due(plugin)),
    );
    let providers = providers
        .map(async |(plugin, namespace)| ask_provider(watcher, &plugin, &namespace).await)
        .buffer_unordered(2);
    let answers = futures::stream::select(clients, providers).take_until(sleep(PATIENCE));
    answers
        .fold(false, async |so_far, has_answered| so_far || has_answered)
        .await
}

fn has_been_asked(facts: &Facts, plugin: &PluginId, within: SignedDuration) -> bool {
    let mut words = facts.disks.provider.iter().filter(|(key, _)| {
        facts
            .volumes
            .get(key)
            .is_some_and(|it| it.spec.plugin == *plugin)
    });
    words.any(|(_, word)| clock::now().duration_since(word.asked_at).abs() < within)
}

async fn ask_client(watcher: &Watcher, node: &NodeId) -> bool {
    let Ok(Ok(disks)) = timeout(CLIENT_PATIENCE, watcher.nomad.disk_statistics(node)).await else {
        return false;
    };
    let readings = survey::readings_of(&disks).into();
    watcher
        .publisher
        .survey(|survey| survey.measure(node.clone(), Meter::Nomad, clock::now(), readings));
    true
}

async fn ask_provider(watcher: &Watcher, plugin: &PluginId, namespace: &Name) -> bool {
    let listed = watcher.nomad.provider_list(plugin, namespace).await;
    let Ok(listed) = listed.inspect_err(|error| {
        tracing::warn!(
            "The provider of plugin {:?} cannot be asked: {error}",
            plugin.as_str()
        )
    }) else {
        return false;
    };
    let facts = watcher.publisher.latest().report.facts.clone();
    watcher
        .publisher
        .survey(|survey| survey.hear_provider(&facts, plugin, listed, clock::now()));
    true
}
