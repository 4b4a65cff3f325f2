//! The causes, evidence and remedies that several rules have in common.

mod broken_paths;
mod causes;
mod claim_remedies;
mod clues;
mod dead_claims;
mod evidence;
mod former_role;
mod growth_remedies;
mod host_disks;
mod job_remedies;
mod job_update;
mod logs;
mod mount_errors;
mod mounts;
mod pinning;
mod plugin_remedies;
mod spelling;
mod task_settings;
mod waits;

pub use broken_paths::BrokenPath;
pub use causes::{claim_cause, node_down_cause, node_plugin_cause, plugin_down_cause};
pub use claim_remedies::release_claims;
pub use clues::{Clues, gather_clues};
pub use dead_claims::dead_claim_findings;
pub use evidence::{claim_evidence, instance_evidence, unhealthy_instances};
pub use former_role::undo_change_of_role;
pub use growth_remedies::{finish_growing, grow};
pub use host_disks::{
    describe_host_volumes, host_volumes_in, seen_at_path, steady_subject, stop_writers,
};
pub use job_remedies::{place_again, start_stopped_jobs, stop_waiting_jobs};
pub use job_update::blame_job_update;
pub use logs::{plugin_log_source, read_log, read_plugin_logs};
pub use mount_errors::Stage;
pub use mounts::{
    check_file_system, fsck_commands, how_broken, mount_evidence, stop_holders, volumes_with_mounts,
};
pub use pinning::pin_to;
pub use plugin_remedies::{bring_back, restore_plugin};
pub use spelling::{digits, edits_if_misspelt, stem};
pub use waits::{Wait, requested_volumes, volume_wait};
