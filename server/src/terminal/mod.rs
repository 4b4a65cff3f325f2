//! The text that commands print. The dashboard uses it too, to answer `csiwatch check --server`.

pub mod host;
mod origin;
pub mod paint;
mod printout;
mod report;
mod status;

pub use origin::Origin;
pub use printout::Printout;
pub use status::Status;
