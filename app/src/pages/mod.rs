//! The pages. Each file has one route, or the list and the detail page of one kind of object.

pub mod alerts;
mod allocations;
pub mod audit;
pub mod departed;
pub mod doubts;
pub mod embed;
mod errors;
pub mod findings;
mod former_volumes;
pub mod help;
pub mod history;
mod host_volumes;
pub mod incidents;
pub mod job_check;
mod jobs;
mod log;
pub mod namespaces;
mod nodes;
mod objects;
pub mod overview;
mod plugins;
pub mod search;
mod sign_in;
pub mod status;
pub mod unregistered_disks;
mod verdict;
mod volumes;

pub use errors::{absent, problem};
pub use log::{Tail, log};
pub use objects::{detail, list, plan};
pub use sign_in::sign_in;

pub use crate::components::plan::{Dialog, Typed};
pub use crate::components::shell::document;
pub use crate::page::{Page, Past};
