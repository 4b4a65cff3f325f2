//! What the commands print. The dashboard prints a check too, for `csiwatch check --server`.

pub mod host;
mod origin;
pub mod paint;
mod printout;
mod report;
mod status;

pub use origin::Origin;
pub use printout::Printout;
pub use status::Status;
