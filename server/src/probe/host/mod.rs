//! Inspects the host that a probe runs on. A mount's path only tells which volume a file system is.
//! From then on the probe tracks the file system itself, into every mount namespace and past its
//! unmount, until the kernel says that it is released.
//!
//! `inspector` runs one inspection, in this order:
//!
//! 1. `mount_table` and `layout` find the mounts of this Nomad client's volumes, and `tracker`
//!    remembers each one after it is unmounted.
//! 2. `monitor` checks that each mount responds, through `checks` and the `helper` process, and
//!    reads the I/O `counters`. `kernel` reads in `/sys` whether a file system is still alive.
//! 3. `scan_planner` decides what to look for, `processes` scans `/proc`, and `holders` assigns
//!    the processes that it found to mounts.
//! 4. `verdict` judges each mount that is in place, and `release` each one that was unmounted.
//!
//! Beside that, `paths` watches the paths of host volumes, with the same monitor and verdict.

mod cgroups;
mod checks;
mod counters;
mod export;
mod helper;
mod holders;
mod inspector;
mod kernel;
mod layout;
mod machine;
mod monitor;
mod mount_table;
mod namespace;
mod open_files;
mod paths;
mod processes;
mod readings;
mod release;
mod scan_planner;
mod scan_targets;
mod stale_folders;
mod tracker;
mod verdict;

pub use helper::{HELPER, run_helper};
pub use inspector::{Inspection, Inspector};
