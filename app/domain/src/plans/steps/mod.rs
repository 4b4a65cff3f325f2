//! The parts of a step: a guard to pass, a call to send, that call's result, and a goal to read
//! back.

mod call;
mod goal;
mod growth;
mod guard;
mod new_disk;
mod new_snapshot;
mod old_snapshot;
mod progress;
mod startup;
mod step;

pub(super) use call::is_routable;
pub use call::{Call, CallResult};
pub use goal::Goal;
pub use growth::{Agreement, Growth};
pub use guard::Guard;
pub use new_disk::NewDisk;
pub(super) use new_snapshot::Answer;
pub use new_snapshot::NewSnapshot;
pub use old_snapshot::{OldSnapshot, Rotation};
pub use progress::Progress;
pub use startup::Startup;
pub use step::{Step, StepWork};
