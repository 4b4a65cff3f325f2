//! What Nomad and the hosts said, reduced to an allowlist of fields.
//!
//! Task config, environment, templates, secrets and mount flags have no field here, so they cannot
//! leak later.

mod allocation;
mod cluster;
mod constraints;
mod disk_name;
mod disk_snapshots;
mod disks;
mod file_system;
mod gap;
mod gathered;
mod host;
mod host_path;
mod host_volume;
mod io;
mod job;
mod known_bugs;
mod mount;
mod mount_path;
mod namespaces;
mod node;
mod plugin;
mod process;
mod snapshot_catalog;
mod submission;
mod support;
mod supposed;
mod usage;
mod volume;

pub use allocation::*;
pub use cluster::*;
pub use disk_name::*;
pub use disk_snapshots::*;
pub use disks::*;
pub use file_system::*;
pub use gap::*;
pub use gathered::*;
pub use host::*;
pub use host_path::*;
pub use host_volume::*;
pub use io::*;
pub use job::*;
pub use known_bugs::*;
pub use mount::*;
pub use mount_path::*;
pub use namespaces::*;
pub use node::*;
pub use plugin::*;
pub use process::*;
pub use snapshot_catalog::*;
pub use submission::*;
pub use support::*;
pub use usage::*;
pub use volume::*;
