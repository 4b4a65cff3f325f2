//! What became of a plan that was applied, and what is left to do if it was cut short.

mod remaining_work;
mod run;

pub use remaining_work::RemainingWork;
pub(super) use remaining_work::{Outcome, Review};
pub use run::{Closed, Exchange, Run, RunState, StepRun, StepState};
