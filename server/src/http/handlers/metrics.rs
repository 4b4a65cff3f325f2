//! Metrics for Prometheus, made from the scraper's own view. Without `--volume-metrics`, no series
//! is about a single volume.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use domain::facts::{Io, Role, SnapshotSummary, Usage};
use domain::state::{ClaimState, StickyState};
use domain::view::RunTally;
use domain::view::namespaces::NamespaceSummary;
use domain::{Action, Code, Health, Ref, Severity, View};
use jiff::{SignedDuration, Timestamp};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use crate::http::viewer::Viewer;
use crate::store;
use crate::telemetry;

/// Older measurements are left out. A volume that is no longer mounted is no longer measured, and
/// its last figures must not pass for current ones.
const MAX_USAGE_AGE: SignedDuration = SignedDuration::from_hours(1);

type Labels = Vec<(&'static str, String)>;

/// A metric's name, its help text, and a function that gives a volume's value if it has one.
type VolumeMetric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const USAGE_METRICS: [VolumeMetric<Usage>; 6] = [
    (
        "volume_space_shared",
        "1 when its bytes are those of a file system with more on it",
        |it| Some(it.shared.into()),
    ),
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

const IO_METRICS: [VolumeMetric<Io>; 6] = [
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

const SNAPSHOT_METRICS: [VolumeMetric<SnapshotSummary>; 2] = [
    (
        "volume_snapshots",
        "Volume snapshots of its disk, if that is known",
        |it| Some(it.count? as f64),
    ),
    (
        "volume_newest_snapshot_timestamp_seconds",
        "When the newest volume snapshot that is ready was taken",
        |it| Some(it.newest_at?.as_second() as f64),
    ),
];

macro_rules! labels {
    ($($name:ident = $value:expr),*) => {
        vec![$((stringify!($name), $value.to_string())),*]
    };
}

pub async fn serve(viewer: Viewer) -> Response {
    // The counts of actions are left out while the audit log cannot be shown. If they fell to 0
    // instead, Prometheus would take their return for new failures.
    let site = &viewer.site;
    let is_foreign = site.store.as_ref().is_some_and(|it| it.is_foreign());
    let mut tallies = None;
    if viewer.latest.has_acls.is_some() && !is_foreign {
        tallies = site.read_store(store::audit_pages::run_tallies).await.ok();
    }
    let text = viewer.compute(|viewer| encode(viewer, tallies)).await;
    (
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        text,
    )
        .into_response()
}

fn encode(viewer: &Viewer, tallies: Option<Vec<RunTally>>) -> String {
    let view = &viewer.view;
    let mut registry = Registry::with_prefix("csiwatch");
    add_freshness(&mut registry, viewer);
    add_health(&mut registry, view);
    // While the data is stale these series are left out, because old counts would pass for current
    // ones.
    if !view.stale {
        add_plugin_instances(&mut registry, view);
        add_claims(&mut registry, view);
        add_findings(&mut registry, view);
        add_namespaces(&mut registry, viewer);
        add_probes(&mut registry, view);
        if viewer.site.volume_metrics {
            add_each_volume(&mut registry, viewer);
        }
    }
    if let Some(tallies) = tallies {
        add_actions(&mut registry, view, &tallies);
    }
    telemetry::register(&mut registry, &viewer.site.probe_reports);
    let mut text = String::new();
    prometheus_client::encoding::prometheus_text::encode(&mut text, &registry)
        .expect("a string takes any text");
    text
}

/// A family of gauges that is in the registry.
struct Gauges(Family<Labels, Gauge>);

impl Gauges {
    fn register(registry: &mut Registry, name: &str, help: &str) -> Self {
        let family = Family::<Labels, Gauge>::default();
        registry.register(name, help, family.clone());
        Self(family)
    }

    /// Adds to the series with those labels, which starts at 0.
    fn add(&self, labels: Labels, value: usize) {
        self.0.get_or_create(&labels).inc_by(value as i64);
    }
}

/// Registers a gauge that has no labels.
fn add_gauge(registry: &mut Registry, name: &str, help: &str, value: usize) {
    Gauges::register(registry, name, help).add(labels![], value);
}

/// Counts how often each key occurs. Each of `all_keys` gets a count, even if that is 0.
fn count_by_key<K: Ord>(
    all_keys: impl Iterator<Item = K>,
    occurrences: impl Iterator<Item = K>,
) -> BTreeMap<K, usize> {
    let mut counts: BTreeMap<_, _> = all_keys.map(|key| (key, 0)).collect();
    for key in occurrences {
        *counts.entry(key).or_default() += 1;
    }
    counts
}

fn add_freshness(registry: &mut Registry, viewer: &Viewer) {
    let Viewer { site, view, .. } = viewer;
    let age = Gauge::<f64, AtomicU64>::default();
    age.set(match viewer.latest.observed_at {
        Some(at) => site.clock.now().duration_since(at).as_secs_f64(),
        None => f64::INFINITY,
    });
    registry.register(
        "data_age_seconds",
        "Time since Nomad last confirmed the data",
        age,
    );
    let skew = Gauge::<i64>::default();
    skew.set(site.clock.skew().as_secs());
    registry.register(
        "clock_skew_seconds",
        "How far this machine's clock is ahead of Nomad's",
        skew,
    );
    add_gauge(
        registry,
        "data_stale",
        "1 when the data is too old to verify anything",
        view.stale.into(),
    );
    add_gauge(
        registry,
        "data_folder_failing",
        "1 when the data folder cannot be used",
        site.folder_trouble().is_some().into(),
    );
    add_gauge(
        registry,
        "webhook_failing",
        "1 when the last message did not get through",
        site.alerts.trouble().is_some().into(),
    );
    add_gauge(
        registry,
        "gaps",
        "Parts of Nomad that cannot be read",
        view.gaps.len(),
    );
}

fn add_health(registry: &mut Registry, view: &View) {
    let overall = Gauges::register(registry, "health", "1 for the current verdict");
    for health in Health::iter() {
        let is_current = view.summary.health == health;
        overall.add(labels![health = health], is_current.into());
    }
    let plugins = Gauges::register(registry, "plugin_health", "1 for a plugin's current health");
    for plugin in view.plugins.iter() {
        for health in Health::iter() {
            let labels = labels![plugin = plugin.this.id, health = health];
            plugins.add(labels, (plugin.health == health).into());
        }
    }
    let volumes = Gauges::register(registry, "volumes", "Volumes by health");
    for (health, count) in view.summary.volumes.by_health.iter() {
        volumes.add(labels![health = health], *count);
    }
    let host_volumes = Gauges::register(registry, "host_volumes", "Host volumes by health");
    for (health, count) in view.summary.host_volumes.by_health.iter() {
        host_volumes.add(labels![health = health], *count);
    }
}

fn add_plugin_instances(registry: &mut Registry, view: &View) {
    let healthy = Gauges::register(
        registry,
        "plugin_instances_healthy",
        "Healthy instances of a plugin, by role",
    );
    let expected = Gauges::register(
        registry,
        "plugin_instances_expected",
        "Expected instances of a plugin, by role",
    );
    for plugin in view.plugins.iter() {
        for role in [Role::Controller, Role::Node] {
            let instances = plugin.role(role);
            if instances.health != Health::Unknown {
                let labels = labels![plugin = plugin.this.id, role = role];
                healthy.add(labels.clone(), instances.healthy);
                expected.add(labels, instances.expected);
            }
        }
    }
}

fn add_claims(registry: &mut Registry, view: &View) {
    let claims = Gauges::register(registry, "claims", "Claims by state");
    let states = view.claims().map(|(_, claim)| claim.state);
    for (state, count) in count_by_key(ClaimState::iter(), states) {
        claims.add(labels![state = state], count);
    }
    let sticky = Gauges::register(registry, "sticky_claims", "Sticky claims by state");
    for state in [
        StickyState::InUse,
        StickyState::Waiting,
        StickyState::Lapsed,
    ] {
        let all = view.host_volumes.iter().flat_map(|it| &it.sticky_claims);
        let count = all.filter(|it| it.state == state).count();
        sticky.add(labels![state = state.to_string().replace(' ', "-")], count);
    }
}

fn add_findings(registry: &mut Registry, view: &View) {
    let findings = Gauges::register(
        registry,
        "findings",
        "Findings that are not muted, by code and severity",
    );
    let all_keys =
        Code::iter().flat_map(|code| Severity::iter().map(move |severity| (code, severity)));
    let unmuted = view
        .findings
        .iter()
        .filter(|it| it.muted.is_none())
        .map(|it| (it.code, it.severity));
    for ((code, severity), count) in count_by_key(all_keys, unmuted) {
        findings.add(labels![code = code, severity = severity], count);
    }
    add_gauge(
        registry,
        "findings_muted",
        "Muted findings",
        view.summary.muted_findings,
    );
    let root_causes = Gauges::register(
        registry,
        "root_causes",
        "Root causes that are not muted, by code and worst severity",
    );
    for cause in view.causes() {
        if cause.is_problem() {
            let labels = labels![code = cause.root.code, severity = cause.severity()];
            root_causes.add(labels, 1);
        }
    }
}

/// These are families of their own, because a new label would change the series of the others.
fn add_namespaces(registry: &mut Registry, viewer: &Viewer) {
    let view = &viewer.view;
    let findings = Gauges::register(
        registry,
        "namespace_findings",
        "Findings that are not muted, by their subject's namespace",
    );
    for finding in view.findings.iter().filter(|it| it.muted.is_none()) {
        let namespace = finding.subject.namespace.as_deref().unwrap_or_default();
        findings.add(
            labels![
                namespace = namespace,
                code = finding.code,
                severity = finding.severity
            ],
            1,
        );
    }

    let volumes = Gauges::register(
        registry,
        "namespace_volumes",
        "Volumes by namespace and health",
    );
    let host_volumes = Gauges::register(
        registry,
        "namespace_host_volumes",
        "Dynamic host volumes by namespace and health",
    );
    add_by_namespace(
        &volumes,
        view.volumes.iter().map(|it| (&it.this, it.health)),
    );
    add_by_namespace(
        &host_volumes,
        view.host_volumes.iter().map(|it| (&it.this, it.health)),
    );

    let provisioned = Gauges::register(
        registry,
        "namespace_provisioned_bytes",
        "The known sizes of a namespace's volumes, with each disk counted once",
    );
    let used = Gauges::register(
        registry,
        "namespace_used_bytes",
        "The measured use of a namespace's volumes, with each file system counted once",
    );
    for summary in NamespaceSummary::all(view, viewer.now()).iter() {
        for (gauges, bytes) in [
            (&provisioned, summary.provisioned_bytes),
            (&used, summary.used_bytes),
        ] {
            if let Some(bytes) = bytes {
                gauges.add(labels![namespace = summary.namespace], bytes as usize);
            }
        }
    }
}

/// A namespace that has any of the objects gets a series for each health.
fn add_by_namespace<'a>(gauges: &Gauges, objects: impl Iterator<Item = (&'a Ref, Health)>) {
    let mut by_namespace = BTreeMap::<&str, Vec<Health>>::new();
    for (object, health) in objects {
        if let Some(namespace) = object.namespace.as_deref() {
            by_namespace.entry(namespace).or_default().push(health);
        }
    }
    for (namespace, healths) in by_namespace {
        for (health, count) in count_by_key(Health::iter(), healths.into_iter()) {
            gauges.add(labels![namespace = namespace, health = health], count);
        }
    }
}

fn add_probes(registry: &mut Registry, view: &View) {
    let summary = &view.summary;
    add_gauge(
        registry,
        "volumes_unverified",
        "Claimed volumes whose mounts no probe sees",
        summary.claimed_volumes - summary.verified_volumes,
    );
    add_gauge(
        registry,
        "host_volumes_unverified",
        "Host volumes in use whose paths no probe sees",
        summary.used_host_volumes - summary.verified_host_volumes,
    );
    add_gauge(
        registry,
        "probes",
        "Nodes whose probe reports",
        summary.probes,
    );
}

/// A volume of either kind, with its figures.
struct Measured<'a> {
    labels: Labels,
    usage: Option<&'a Usage>,
    io: Option<&'a Io>,
    snapshots: Option<&'a SnapshotSummary>,
}

fn add_each_volume(registry: &mut Registry, viewer: &Viewer) {
    let volumes = viewer.view.volumes.iter().map(|it| Measured {
        labels: labels![
            namespace = it.spec().key.namespace,
            volume = it.this.id,
            plugin = it.plugin.id
        ],
        usage: it.usage.as_deref(),
        io: it.io.as_deref(),
        snapshots: it.snapshots.as_ref(),
    });
    let volumes = Vec::from_iter(volumes);
    add_figures(registry, "", &volumes, viewer.now());
    for (name, help, value_of) in SNAPSHOT_METRICS {
        let family = gauge_per_volume(&volumes, &|volume| value_of(volume.snapshots?));
        registry.register(name, help, family);
    }

    let host_volumes = viewer.view.host_volumes.iter().map(|it| Measured {
        labels: labels![
            namespace = it.this.key().namespace,
            volume = it.this.name,
            node = it.node.as_ref().map_or("", |node| &node.name),
            id = it.this.id
        ],
        usage: it.usage.as_deref(),
        io: it.io.as_deref(),
        snapshots: None,
    });
    add_figures(
        registry,
        "host_",
        &Vec::from_iter(host_volumes),
        viewer.now(),
    );
}

/// `prefix` goes before the name of each metric.
fn add_figures(registry: &mut Registry, prefix: &str, volumes: &[Measured], now: Timestamp) {
    for (name, help, value_of) in USAGE_METRICS {
        let family = gauge_per_volume(volumes, &|volume| {
            let usage = volume.usage?;
            if now.duration_since(usage.measured_at) >= MAX_USAGE_AGE {
                return None;
            }
            value_of(usage)
        });
        registry.register(format!("{prefix}{name}"), help, family);
    }
    for (name, help, value_of) in IO_METRICS {
        let family = gauge_per_volume(volumes, &|volume| value_of(volume.io?));
        registry.register(format!("{prefix}{name}"), help, family);
    }
}

fn gauge_per_volume(
    volumes: &[Measured],
    value_of: &dyn Fn(&Measured) -> Option<f64>,
) -> Family<Labels, Gauge<f64, AtomicU64>> {
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for volume in volumes {
        if let Some(value) = value_of(volume) {
            family.get_or_create(&volume.labels).set(value);
        }
    }
    family
}

/// Actions are counted from the audit log, so that the counts outlast a restart and include the
/// actions of `csiwatch fix`.
fn add_actions(registry: &mut Registry, view: &View, tallies: &[RunTally]) {
    let actions = Family::<Labels, Counter>::default();
    // Prometheus sees no increase in a series that first appears at 1, so start each at 0.
    for action in Action::iter() {
        for outcome in ["succeeded", "failed", "interrupted"] {
            let labels = labels![action = action, outcome = outcome];
            actions.get_or_create(&labels).inc_by(0);
        }
    }
    for tally in tallies {
        let RunTally { class, entries, .. } = tally;
        if class.state.is_over() && tally.class.is_visible_to(view.access()) {
            let labels = labels![action = class.action, outcome = class.state];
            actions.get_or_create(&labels).inc_by(*entries as u64);
        }
    }
    registry.register("actions", "Actions that have ended, by outcome", actions);
}
