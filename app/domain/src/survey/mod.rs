//! Collects what probes, clients and providers say of the disks. Figures change all the time, and stay here. Only what
//! they amount to becomes a fact.

mod figures;
mod forecast;
mod gauge;
mod io_gauge;
mod io_series;
mod ledger;
mod provider;
mod series;
mod slowness;
mod statistics;
mod thresholds;
mod twins;

pub use figures::{Figures, HostWrites};
pub use gauge::Gauge;
pub use io_gauge::IoGauge;
pub use io_series::IoPoint;
pub use ledger::Survey;
pub use provider::{can_list, disk_exists, plugins_to_ask};
pub use series::{Point, Series};
pub use statistics::{DiskStatistics, Turns, readings_of};
pub use thresholds::Thresholds;
