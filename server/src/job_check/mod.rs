//! Checks a job's file against the cluster, for `csiwatch check --job` and for the dashboard.
//!
//! A job's file can hold secrets. Its text goes to Nomad's parser, and is never stored or logged.

mod changes;
mod error;
mod inquiry;
mod parsed;
mod request;
pub mod variables;

pub use error::Error;
pub use inquiry::Inquiry;
pub use request::{JobRequest, MAX_BYTES};
