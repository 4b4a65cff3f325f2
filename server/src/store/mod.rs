//! The data folder: an SQLite database, and lock files. One server and any number of commands may use one at a time.

mod audit;
mod audit_pages;
mod cluster;
mod connection;
mod error;
mod folder;
mod format;
mod handle;
mod history;
mod incidents;
mod latest;
mod locks;
mod memory;
mod ownership;
mod sessions;
mod volumes;
mod vouched;

pub use cluster::{Meeting, Owner};
pub use error::Error;
pub use folder::DataFolder;
pub use handle::Store;
pub use latest::{Batch, Topic};
pub use locks::Lock;
