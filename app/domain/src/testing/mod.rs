//! The tools of the domain's tests. A test module takes all of them with one import.

mod cases;
mod generated;
mod host_paths;
mod host_volumes;
mod intents;
mod outlines;
mod readings;
mod scene;
mod sizes;
mod snapshots;

pub(crate) use cases::{cases, mismatch};
pub use generated::*;
pub use host_paths::*;
pub use intents::*;
pub use outlines::*;
pub use readings::*;
pub use scene::*;
pub use snapshots::*;

pub use crate::facts::ClientStatus::{Complete, Failed, Lost, Pending, Running};
pub use crate::facts::DesiredStatus::{Run, Stop};
pub use crate::facts::*;
pub use crate::plans::Intent;
pub use crate::*;
