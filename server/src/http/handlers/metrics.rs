//! Metrics, made from the scraper's own view. No series is about one volume, job or allocation.

use std::sync::atomic::AtomicU64;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use domain::facts::Role;
use domain::finding::{Code, Severity};
use domain::report::ClaimState;
use domain::{Health, View};
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use crate::http::Viewer;
use crate::telemetry;

type Labels = Vec<(&'static str, String)>;

macro_rules! labels {
    ($($name:ident = $value:expr),*) => {
        vec![$((stringify!($name), $value.to_string())),*]
    };
}

pub async fn serve(viewer: Viewer) -> Response {
    let mut registry = Registry::with_prefix("csiwatch");
    of_freshness(&mut registry, &viewer);
    of_health(&mut registry, &viewer.view);
    // Old counts would pass for current ones. Absent series cannot.
    if !viewer.view.stale {
        of_counts(&mut registry, &viewer.view);
    }
    of_actions(&mut registry, &viewer);
    telemetry::register(&mut registry);
    let mut text = String::new();
    prometheus_client::encoding::prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
}

/// Values of equal labels add up.
fn gauges(registry: &mut Registry, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, usize)>) {
    let family = Family::<Labels, Gauge>::default();
    values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value as i64));
    registry.register(name, help, family);
}

fn of_freshness(registry: &mut Registry, viewer: &Viewer) {
    let age = Gauge::<f64, AtomicU64>::default();
    age.set(viewer.latest.observed_at.map_or(f64::INFINITY, |at| Timestamp::now().duration_since(at).as_secs_f64()));
    registry.register("data_age_seconds", "Time since Nomad last confirmed the data", age);
    gauges(
        registry,
        "data_stale",
        "1 when the data is too old to verify anything",
        [(labels![], viewer.view.stale.into())],
    );
    gauges(registry, "gaps", "Parts of Nomad that cannot be read", [(labels![], viewer.view.facts.gaps.len())]);
}

fn of_health(registry: &mut Registry, view: &View) {
    let verdict = Health::iter().map(|health| (labels![health = health], (view.summary.health == health).into()));
    gauges(registry, "health", "1 for the current verdict", verdict);
    let each_health = || view.plugins.iter().flat_map(|plugin| Health::iter().map(move |health| (plugin, health)));
    let plugins =
        each_health().map(|(it, health)| (labels![plugin = it.this.id, health = health], (it.health == health).into()));
    gauges(registry, "plugin_health", "1 for a plugin's current health", plugins);
    let volumes = view.summary.volumes.by_health.iter().map(|(health, number)| (labels![health = health], *number));
    gauges(registry, "volumes", "Volumes by health", volumes);
}

fn of_counts(registry: &mut Registry, view: &View) {
    let roles = view.plugins.iter().flat_map(|plugin| [Role::Controller, Role::Node].map(|role| (plugin, role)));
    let roles = roles.filter(|(plugin, role)| plugin.role(*role).health != Health::Unknown);
    let (healthy, expected): (Vec<_>, Vec<_>) = roles
        .map(|(plugin, role)| {
            let labels = labels![plugin = plugin.this.id, role = role];
            ((labels.clone(), plugin.role(role).healthy), (labels, plugin.role(role).expected))
        })
        .unzip();
    gauges(registry, "plugin_instances_healthy", "Healthy instances of a plugin, by role", healthy);
    gauges(registry, "plugin_instances_expected", "Expected instances of a plugin, by role", expected);
    let in_state = |state| view.claims().filter(|(_, claim)| claim.state == state).count();
    gauges(registry, "claims", "Claims by state", ClaimState::iter().map(|it| (labels![state = it], in_state(it))));

    let none =
        || Code::iter().flat_map(|code| Severity::iter().map(move |it| (labels![code = code, severity = it], 0)));
    let findings = view.findings.iter().filter(|finding| finding.muted.is_none());
    let findings = findings.map(|it| (labels![code = it.code, severity = it.severity], 1));
    gauges(registry, "findings", "Findings that are not muted, by code and severity", none().chain(findings));
    gauges(registry, "findings_muted", "Muted findings", [(labels![], view.summary.muted_findings)]);
    let causes = domain::causes::roots(&view.findings).into_iter().filter(|cause| cause.is_problem());
    let causes = causes.map(|cause| (labels![code = cause.root.code, severity = cause.severity()], 1));
    gauges(registry, "root_causes", "Root causes that are not muted, by code and worst severity", causes);
}

/// From the audit log, so that they outlast a restart and include those of `csiwatch fix`.
fn of_actions(registry: &mut Registry, viewer: &Viewer) {
    // Trouble with the data folder must not take the other metrics down.
    let Ok(tallies) = viewer.site.stored(|store| store.outcomes()) else { return };
    let actions = Family::<Labels, Counter>::default();
    // A series that first appears at 1 shows no increase.
    for action in domain::plans::Action::iter() {
        for outcome in ["succeeded", "failed", "interrupted"] {
            actions.get_or_create(&labels![action = action, outcome = outcome]).inc_by(0);
        }
    }
    for (_, action, outcome, number) in tallies.iter().filter(|(target, ..)| viewer.view.access().reads(target)) {
        actions.get_or_create(&labels![action = action, outcome = outcome]).inc_by(*number);
    }
    registry.register("actions", "Actions that have ended, by outcome", actions);
}
