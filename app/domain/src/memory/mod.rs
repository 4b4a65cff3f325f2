//! What Nomad forgets and csiwatch needs later. It is stored in the database and in snapshots.

mod kept;
mod mute;
mod records;

pub use kept::Memory;
pub(crate) use mute::MuteEnding;
pub use mute::{EndedMute, Mute, Muted};
pub use records::*;
