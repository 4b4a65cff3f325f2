//! The data folder: an SQLite database, and lock files. One server and any number of commands may
//! use a folder at the same time.
//!
//! Each public module has the queries of one table, as functions that take a [`DataFolder`].

pub mod announced_drains;
pub mod audit;
pub mod audit_pages;
pub mod history;
pub mod incidents;
pub mod latest;
pub mod memory;
pub mod ownership;
pub mod sessions;
pub mod snapshots;
pub mod volumes;
pub mod vouched;

mod cluster;
mod connection;
mod error;
mod folder;
mod format;
mod handle;
mod locks;
mod upgrades;

pub use cluster::{Owner, SeenCluster};
pub use error::Error;
pub use folder::DataFolder;
pub use handle::Store;
pub use latest::{Batch, Topic};
pub use locks::Lock;
pub use upgrades::upgrade_snapshot;
