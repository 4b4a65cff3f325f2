//! Metrics, made from the scraper's own view. Unless asked for, no series is about one volume.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use domain::facts::{Io, Role, Usage};
use domain::state::{ClaimState, VolumeReport};
use domain::view::RunTally;
use domain::view::Summary;
use domain::{Action, Code, Health, Severity, View};
use jiff::SignedDuration;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use crate::http::viewer::Viewer;
use crate::store::DataFolder;
use crate::{clock, telemetry};

/// A volume that is no longer mounted is no longer measured, and its old figures must not pass for current ones.
const OLDEST_FIGURE: SignedDuration = SignedDuration::from_hours(1);

type Labels = Vec<(&'static str, String)>;

/// A name, its help, and its value where there is one.
type Figure<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const OF_USAGE: [Figure<Usage>; 5] = [
    ("volume_used_bytes", "Bytes in use", |it| {
        Some(it.bytes_used as f64)
    }),
    ("volume_size_bytes", "Bytes in use or left", |it| {
        Some(it.bytes_total as f64)
    }),
    (
        "volume_inodes_used_ratio",
        "The share of inodes in use",
        |it| Some(f64::from(it.inodes_percent).round() / 100.0),
    ),
    (
        "volume_full_timestamp_seconds",
        "When it will be full, if it grows steadily",
        |it| Some(it.full_at?.as_second() as f64),
    ),
    (
        "volume_measured_timestamp_seconds",
        "When these were measured",
        |it| Some(it.measured_at.as_second() as f64),
    ),
];

const OF_IO: [Figure<Io>; 6] = [
    (
        "volume_read_bytes_per_second",
        "Bytes read from its disk",
        |it| Some(it.read_bytes_per_second),
    ),
    (
        "volume_write_bytes_per_second",
        "Bytes written to its disk",
        |it| Some(it.write_bytes_per_second),
    ),
    (
        "volume_reads_per_second",
        "Reads that its disk completed",
        |it| Some(it.reads_per_second),
    ),
    (
        "volume_writes_per_second",
        "Writes that its disk completed",
        |it| Some(it.writes_per_second),
    ),
    (
        "volume_latency_seconds",
        "The mean time that a request took",
        |it| it.latency_seconds,
    ),
    (
        "volume_io_shared",
        "1 when its I/O is that of a device with more on it",
        |it| Some(it.shared.into()),
    ),
];

macro_rules! labels {
    ($($name:ident = $value:expr),*) => {
        vec![$((stringify!($name), $value.to_string())),*]
    };
}

pub async fn serve(viewer: Viewer) -> Response {
    // Trouble with the data folder must not take the other metrics down.
    let tallies = viewer.site.stored(DataFolder::run_tallies).await.ok();
    let text = viewer.aside(|viewer| text(viewer, tallies)).await;
    (
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        text,
    )
        .into_response()
}

fn text(viewer: &Viewer, tallies: Option<Vec<RunTally>>) -> String {
    let mut registry = Registry::with_prefix("csiwatch");
    of_freshness(&mut registry, viewer);
    of_health(&mut registry, &viewer.view);
    // Old counts would pass for current ones. Absent series cannot.
    if !viewer.view.stale {
        of_counts(&mut registry, &viewer.view);
        of_hosts(&mut registry, &viewer.view);
        if viewer.site.volume_metrics {
            of_each_volume(&mut registry, viewer);
        }
    }
    tallies.inspect(|tallies| of_actions(&mut registry, &viewer.view, tallies));
    telemetry::register(&mut registry);
    let mut text = String::new();
    prometheus_client::encoding::prometheus_text::encode(&mut text, &registry)
        .expect("a string takes any text");
    text
}

/// Values of equal labels add up.
fn gauges(
    registry: &mut Registry,
    name: &str,
    help: &str,
    values: impl IntoIterator<Item = (Labels, usize)>,
) {
    let family = Family::<Labels, Gauge>::default();
    values
        .into_iter()
        .for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value as i64));
    registry.register(name, help, family);
}

/// How often each of `all` occurs, even if never.
fn counted<K: Ord>(
    all: impl Iterator<Item = K>,
    occurring: impl Iterator<Item = K>,
) -> impl Iterator<Item = (K, usize)> {
    let mut counts: BTreeMap<_, _> = all.map(|key| (key, 0)).collect();
    occurring.for_each(|key| *counts.entry(key).or_default() += 1);
    counts.into_iter()
}

fn of_freshness(registry: &mut Registry, viewer: &Viewer) {
    let age = Gauge::<f64, AtomicU64>::default();
    age.set(viewer.latest.observed_at.map_or(f64::INFINITY, |at| {
        clock::now().duration_since(at).as_secs_f64()
    }));
    registry.register(
        "data_age_seconds",
        "Time since Nomad last confirmed the data",
        age,
    );
    let skew = Gauge::<i64>::default();
    skew.set(crate::clock::skew().as_secs());
    registry.register(
        "clock_skew_seconds",
        "How far this machine's clock is ahead of Nomad's",
        skew,
    );
    gauges(
        registry,
        "data_stale",
        "1 when the data is too old to verify anything",
        [(labels![], viewer.view.stale.into())],
    );
    let is_failing = viewer.site.folder_trouble().is_some();
    gauges(
        registry,
        "data_folder_failing",
        "1 when the data folder cannot be used",
        [(labels![], is_failing.into())],
    );
    let is_failing = viewer.site.desk.trouble().is_some();
    gauges(
        registry,
        "webhook_failing",
        "1 when the last message did not get through",
        [(labels![], is_failing.into())],
    );
    gauges(
        registry,
        "gaps",
        "Parts of Nomad that cannot be read",
        [(labels![], viewer.view.gaps.len())],
    );
}

fn of_health(registry: &mut Registry, view: &View) {
    let verdict = Health::iter().map(|health| {
        (
            labels![health = health],
            (view.summary.health == health).into(),
        )
    });
    gauges(registry, "health", "1 for the current verdict", verdict);
    let each_health = || {
        view.plugins
            .iter()
            .flat_map(|plugin| Health::iter().map(move |health| (plugin, health)))
    };
    let plugins = each_health().map(|(it, health)| {
        (
            labels![plugin = it.this.id, health = health],
            (it.health == health).into(),
        )
    });
    gauges(
        registry,
        "plugin_health",
        "1 for a plugin's current health",
        plugins,
    );
    let volumes = view
        .summary
        .volumes
        .by_health
        .iter()
        .map(|(health, number)| (labels![health = health], *number));
    gauges(registry, "volumes", "Volumes by health", volumes);
}

fn of_counts(registry: &mut Registry, view: &View) {
    let roles = view
        .plugins
        .iter()
        .flat_map(|plugin| [Role::Controller, Role::Node].map(|role| (plugin, role)));
    let roles = roles.filter(|(plugin, role)| plugin.role(*role).health != Health::Unknown);
    let (healthy, expected): (Vec<_>, Vec<_>) = roles
        .map(|(plugin, role)| {
            let labels = labels![plugin = plugin.this.id, role = role];
            (
                (labels.clone(), plugin.role(role).healthy),
                (labels, plugin.role(role).expected),
            )
        })
        .unzip();
    gauges(
        registry,
        "plugin_instances_healthy",
        "Healthy instances of a plugin, by role",
        healthy,
    );
    gauges(
        registry,
        "plugin_instances_expected",
        "Expected instances of a plugin, by role",
        expected,
    );
    let claims = counted(
        ClaimState::iter(),
        view.claims().map(|(_, claim)| claim.state),
    );
    gauges(
        registry,
        "claims",
        "Claims by state",
        claims.map(|(state, number)| (labels![state = state], number)),
    );

    let kinds =
        Code::iter().flat_map(|code| Severity::iter().map(move |severity| (code, severity)));
    let findings = view
        .findings
        .iter()
        .filter(|finding| finding.muted.is_none());
    let findings = counted(kinds, findings.map(|it| (it.code, it.severity)));
    let findings = findings
        .map(|((code, severity), number)| (labels![code = code, severity = severity], number));
    gauges(
        registry,
        "findings",
        "Findings that are not muted, by code and severity",
        findings,
    );
    gauges(
        registry,
        "findings_muted",
        "Muted findings",
        [(labels![], view.summary.muted_findings)],
    );
    let causes = view.causes().into_iter().filter(|cause| cause.is_problem());
    let causes = causes.map(|cause| {
        (
            labels![code = cause.root.code, severity = cause.severity()],
            1,
        )
    });
    gauges(
        registry,
        "root_causes",
        "Root causes that are not muted, by code and worst severity",
        causes,
    );
}

fn of_hosts(registry: &mut Registry, view: &View) {
    let Summary {
        claimed_volumes,
        verified_volumes,
        probes,
        ..
    } = view.summary;
    let unverified = claimed_volumes - verified_volumes;
    gauges(
        registry,
        "volumes_unverified",
        "Claimed volumes whose mounts no probe sees",
        [(labels![], unverified)],
    );
    gauges(
        registry,
        "probes",
        "Nodes whose probe reports",
        [(labels![], probes)],
    );
}

fn of_each_volume(registry: &mut Registry, viewer: &Viewer) {
    let mut register = |name: &str, help: &str, figure: &dyn Fn(&VolumeReport) -> Option<f64>| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for volume in viewer.view.volumes.iter() {
            if let Some(value) = figure(volume) {
                let key = &volume.spec().key;
                let labels = labels![
                    namespace = key.namespace,
                    volume = key.id,
                    plugin = volume.plugin.id
                ];
                family.get_or_create(&labels).set(value);
            }
        }
        registry.register(name, help, family);
    };
    for (name, help, figure) in OF_USAGE {
        let is_recent =
            |usage: &&Usage| viewer.now().duration_since(usage.measured_at) < OLDEST_FIGURE;
        register(name, help, &|volume| {
            figure(volume.usage.as_deref().filter(is_recent)?)
        });
    }
    for (name, help, figure) in OF_IO {
        register(name, help, &|volume| figure(volume.io.as_deref()?));
    }
}

/// From the audit log, so that they outlast a restart and include those of `csiwatch fix`.
fn of_actions(registry: &mut Registry, view: &View, tallies: &[RunTally]) {
    let actions = Family::<Labels, Counter>::default();
    // A series that first appears at 1 shows no increase.
    for action in Action::iter() {
        for outcome in ["succeeded", "failed", "interrupted"] {
            actions
                .get_or_create(&labels![action = action, outcome = outcome])
                .inc_by(0);
        }
    }
    for RunTally { class, entries, .. } in tallies
        .iter()
        .filter(|it| it.class.state.is_over() && view.sees_runs_of(&it.class))
    {
        actions
            .get_or_create(&labels![action = class.action, outcome = class.state])
            .inc_by(*entries as u64);
    }
    registry.register("actions", "Actions that have ended, by outcome", actions);
}
