//! The state of the plugins, disks, volumes, claims, jobs, allocations and nodes. Each has a file
//! that defines its report and judges its health.
//!
//! Who may be writing to a disk is decided in five steps. `writer_signs.rs` finds the allocations
//! to follow, `followed_writers.rs` adds them to those from before, `lost_writer.rs` records what is
//! seen of each, `writer_verdict.rs` says what that proves, and `disks.rs` lists the writers of each
//! disk.

mod allocation;
mod claim;
mod cluster_state;
mod data_homes;
mod data_place;
mod detaches;
mod disk;
mod disks;
mod failed_unmounts;
mod followed_writers;
mod health_caps;
mod host_placement;
mod host_volume;
mod hosts;
mod index;
mod instance;
mod job;
mod lookups;
mod lost_writer;
mod mount;
mod node;
mod plugin;
mod plugin_facts;
mod role;
mod stray_mount;
mod successors;
mod unmounts;
mod unread_claims;
mod volume;
mod volume_writes;
mod waiting_writers;
mod writer_signs;
mod writer_verdict;

pub use allocation::{AllocationReport, Phase};
pub use claim::{ClaimReport, ClaimState};
pub use cluster_state::State;
pub(crate) use data_place::DataPlace;
pub use disk::{Disk, DiskUser, UserState, WaitingWriter};
pub use failed_unmounts::{FailedUnmount, UnreportedUnmount};
pub(crate) use host_placement::{Refusal, Shortage, Wanted};
pub use host_volume::{
    HostVolumeFault, HostVolumeKind, HostVolumeReport, StickyClaimReport, StickyState,
};
pub use hosts::OnHost;
pub(crate) use index::Index;
pub use instance::{Instance, InstanceState};
pub use job::JobReport;
pub(crate) use job::unplaced;
pub use mount::MountReport;
pub use node::{NodePlugin, NodeReport, ProbeReport};
pub use plugin::PluginReport;
pub use role::RoleReport;
pub use stray_mount::StrayMount;
pub use volume::{BrokenLink, VolumeReport};
