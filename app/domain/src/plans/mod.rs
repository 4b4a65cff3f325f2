//! Plans: what an action would do, and every reason not to. The server carries them out and decides
//! nothing.
//!
//! `planner` turns an [`Intent`] into a [`Plan`]. It uses these folders, each of which uses only
//! those listed after it:
//!
//! - `actions/` has one file for each action, which writes its steps and its own blockers.
//! - `runs/` has the record of a plan that was applied.
//! - `guards/` holds every call against the writers of the disks that it touches.
//! - `steps/` has the parts of a step: a call to Nomad, the result of that call, and a goal to read
//!   back.

mod actions;
mod blocker;
mod deletion;
mod guards;
mod intent;
mod node_needs;
mod placeholder;
mod plan;
mod planner;
mod quiet;
mod reboot;
mod runs;
mod saved_volume;
mod size;
mod steps;

pub use blocker::Blocked;
pub use deletion::{Deletion, Safety};
pub use guards::objection;
pub use intent::{Intent, IntentError, Resolved};
pub use plan::{NO_SECRETS, Note, Plan, Unconfirmed};
pub(crate) use planner::first_blocker;
pub use planner::{plan, remaining_work};
pub use reboot::Precondition;
pub(crate) use reboot::reboot_checklist;
pub use runs::{Closed, Exchange, RemainingWork, Run, RunState, StepRun, StepState};
pub use saved_volume::{DiskFate, SavedVolume};
pub use size::Size;
pub(crate) use size::Suggestion;
pub use steps::{Call, CallResult, Goal, Growth, Guard, Progress, Startup, Step, StepWork};
