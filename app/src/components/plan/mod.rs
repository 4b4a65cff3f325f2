//! The one dialog of all actions: the plan, then each step as it happens. It is a page, so it works without
//! JavaScript and survives a reload.

mod dialog;
mod ending;
mod forms;
mod options;
mod part;
mod steps;

pub use dialog::{Dialog, PlanDialog};
pub use forms::Typed;
