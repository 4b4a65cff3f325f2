//! Plugins, volumes, claims, jobs, allocations and nodes, judged. Each noun has a file that defines and derives it.

mod allocation;
mod claim;
mod disk;
mod disks;
mod doubts;
mod hosts;
mod index;
mod instance;
mod job;
mod joins;
mod judged;
mod lost_writer;
mod mentions;
mod mount;
mod node;
mod plugin;
mod role;
mod unmounts;
mod unread_claims;
mod volume;
mod volume_writes;
mod waiting_writers;
mod writer_signs;

pub use allocation::{AllocationReport, Phase};
pub use claim::{ClaimReport, ClaimState};
pub use disk::{Disk, DiskUser, UserState, WaitingWriter};
pub use hosts::OnHost;
pub(crate) use index::Index;
pub use instance::{Instance, InstanceState};
pub use job::JobReport;
pub use judged::State;
pub use mount::MountReport;
pub use node::{FailedUnmount, NodePlugin, NodeReport, ProbeReport, UnreportedUnmount};
pub use plugin::PluginReport;
pub use role::RoleReport;
pub use volume::{BrokenLink, VolumeReport};
