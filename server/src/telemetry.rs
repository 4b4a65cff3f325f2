//! Counters of csiwatch's own work, for `/metrics`.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

type Counters<const LABELS: usize> =
    LazyLock<Family<[(&'static str, &'static str); LABELS], Counter>>;

pub static NOMAD_CALLS: Counters<2> = LazyLock::new(Family::default);
static DELIVERIES: Counters<1> = LazyLock::new(Family::default);
pub static UNDELIVERED: LazyLock<Gauge> = LazyLock::new(Gauge::default);
pub static DERIVATIONS: LazyLock<Histogram> =
    LazyLock::new(|| Histogram::new(exponential_buckets(0.001, 4.0, 7)));

/// What came of an attempt to deliver an alert.
#[derive(Clone, Copy, PartialEq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Delivery {
    Delivered,
    Failed,
    Dropped,
}

impl Delivery {
    pub fn count(self, attempts: u64) {
        DELIVERIES
            .get_or_create(&[("outcome", self.into())])
            .inc_by(attempts);
    }
}

/// Counts the reports that probes have sent, by whether each was accepted or why it was not.
#[derive(Default)]
pub struct ProbeReports(Family<[(&'static str, &'static str); 1], Counter>);

impl ProbeReports {
    pub fn count(&self, outcome: &'static str) {
        self.0.get_or_create(&[("outcome", outcome)]).inc();
    }
}

pub fn register(registry: &mut Registry, probe_reports: &ProbeReports) {
    // Prometheus sees no increase in a series that first appears at 1, so start each at 0.
    probe_reports
        .0
        .get_or_create(&[("outcome", "accepted")])
        .inc_by(0);
    for outcome in Delivery::iter() {
        outcome.count(0);
    }
    registry.register(
        "nomad_calls",
        "Calls to Nomad, by kind and outcome",
        NOMAD_CALLS.clone(),
    );
    registry.register(
        "probe_reports",
        "Reports of probes, by whether they were accepted or why not",
        probe_reports.0.clone(),
    );
    registry.register(
        "webhook_deliveries",
        "Attempts to deliver an alert, by outcome",
        DELIVERIES.clone(),
    );
    registry.register(
        "webhook_undelivered",
        "Alerts that wait to be delivered",
        UNDELIVERED.clone(),
    );
    registry.register(
        "derive_seconds",
        "Time to derive a report from the facts",
        DERIVATIONS.clone(),
    );
}
