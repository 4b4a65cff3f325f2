//! Collects what probes, Nomad's clients and storage providers say about the disks.
//!
//! Figures such as bytes used change every few seconds, so they stay in the [`Survey`]. Only their
//! outcome, such as a threshold that was passed, becomes a fact.

mod client_schedule;
mod client_stats;
mod cloned_hosts;
mod figures;
mod file_systems;
mod filling;
mod forecast;
mod io_gauge;
mod io_series;
mod measurements;
mod numbering;
mod provider;
mod sizes;
mod slots;
mod slowness;
#[cfg(test)]
mod tests;
mod usage_gauge;
mod usage_series;

pub use client_schedule::{ClientSchedule, clients_to_ask};
pub use client_stats::DiskStatistics;
pub use figures::{Figures, HostWrites};
pub use filling::Thresholds;
pub use io_gauge::IoGauge;
pub use io_series::IoPoint;
pub use measurements::Survey;
pub use provider::{
    DEPARTURE_KEPT_FOR, DiskList, ListedDisk, Providers, can_list, lists_by_host, only_host,
    plugins_to_ask,
};
pub use usage_gauge::UsageGauge;
pub use usage_series::{Point, UsageSeries};
