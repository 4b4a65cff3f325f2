//! What Nomad forgets and csiwatch needs later. It is stored in the database and in snapshots.

mod kept;
mod lost_writer;
mod mute;
mod records;
mod salvage;

pub(crate) use kept::LastLook;
pub use kept::Memory;
pub use lost_writer::{LostWriter, Tenant};
pub(crate) use mute::MuteEnding;
pub use mute::{EndedMute, Mute, Muted};
pub use records::*;
