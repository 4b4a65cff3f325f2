//! What Nomad forgets and csiwatch needs later. It is stored in the database and in snapshots.

mod data_home;
mod lost_writer;
mod maintenance;
mod mute;
mod records;
mod salvage;
mod whole;

pub(crate) use data_home::{DataCopy, DataHome};
pub use lost_writer::{HolderIdentity, LostWriter};
pub use maintenance::{Foretold, LONGEST_MUTE, Maintenance};
pub(crate) use mute::MuteEnding;
pub use mute::{EndedMute, Mute, Muted};
pub use records::*;
pub use salvage::salvage_memory;
pub(crate) use whole::LastLook;
pub use whole::Memory;
