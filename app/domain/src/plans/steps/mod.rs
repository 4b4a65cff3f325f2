//! The parts of a step: a guard to pass, a call to send, that call's result, and a goal to read
//! back.

mod call;
mod goal;
mod guard;
mod progress;
mod startup;
mod step;

pub(super) use call::is_routable;
pub use call::{Call, CallResult};
pub use goal::Goal;
pub use guard::Guard;
pub use progress::Progress;
pub use startup::Startup;
pub use step::{Step, StepWork};
