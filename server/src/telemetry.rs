//! What csiwatch counts of its own work, for `/metrics`.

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
pub static PROBE_REPORTS: Counters<1> = LazyLock::new(Family::default);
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

pub fn register(registry: &mut Registry) {
    // A series that first appears at 1 shows no increase.
    PROBE_REPORTS
        .get_or_create(&[("outcome", "accepted")])
        .inc_by(0);
    Delivery::iter().for_each(|outcome| outcome.count(0));
    registry.register(
        "nomad_calls",
        "Calls to Nomad, by kind and outcome",
        NOMAD_CALLS.clone(),
    );
    registry.register(
        "probe_reports",
        "Reports of probes, by whether they were accepted or why not",
        PROBE_REPORTS.clone(),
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
