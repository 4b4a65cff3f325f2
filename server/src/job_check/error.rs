//! Why a job's file could not be judged.

use crate::nomad;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The fault is in the file or its variables.
    #[error("{0}")]
    Invalid(String),
    #[error("The job and its variables are larger than 1 MiB.")]
    TooLarge,
    #[error("{0}")]
    Forbidden(String),
    #[error("Nomad cannot be read: {0}.")]
    Nomad(#[from] nomad::Error),
}
