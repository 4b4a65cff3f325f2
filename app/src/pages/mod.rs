//! One file for each route, or for each noun's list and detail.

pub mod alerts;
mod allocations;
pub mod audit;
pub mod departed;
pub mod doubts;
pub mod embed;
pub mod findings;
mod former_volumes;
pub mod help;
pub mod history;
pub mod incidents;
mod jobs;
mod log;
mod nodes;
mod objects;
pub mod overview;
mod plugins;
mod problems;
pub mod search;
mod sign_in;
pub mod status;
mod verdict;
mod volumes;

pub use log::{Tail, log};
pub use objects::{detail, list, plan};
pub use problems::{absent, problem};
pub use sign_in::sign_in;

pub use crate::components::plan::{Dialog, Typed};
pub use crate::components::shell::document;
pub use crate::page::{Page, Past};
