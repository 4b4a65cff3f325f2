//! The probe's look at its host. A path only tells which volume a file system is. From then on the probe follows the file
//! system itself, into every namespace and past its unmount, until the kernel says that it is released.

mod calls;
mod checks;
mod counters;
mod figures;
mod followed;
mod holders;
mod kernel;
mod layout;
mod looker;
mod machine;
mod namespace;
mod open_files;
mod processes;
mod release;
mod search;
mod table;
mod verdict;
mod vitals;
mod wanted;

pub use calls::{HELPER, run_helper};
pub use looker::{Look, Looker};
