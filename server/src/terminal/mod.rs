//! What the commands print. The dashboard prints a check too, for `csiwatch check --server`.

pub mod paint;
mod printout;
mod report;
mod status;

pub use printout::{Origin, Printout};
pub use status::Status;
