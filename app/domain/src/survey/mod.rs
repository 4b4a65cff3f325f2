//! Collects what probes, clients and providers say of the disks. Figures change all the time, and stay here. Only what
//! they amount to becomes a fact.

mod forecast;
mod gauge;
mod ledger;
mod provider;
mod series;
mod statistics;
mod thresholds;

pub use gauge::Gauge;
pub use ledger::{Figures, Survey};
pub use provider::plugins_to_ask;
pub use series::{Point, Series};
pub use statistics::{DiskStatistics, Turns, readings_of};
pub use thresholds::Thresholds;
