//! What several rules say alike.

mod causes;
mod clues;
mod dead_claims;
mod evidence;
mod former_role;
mod logs;
mod lookalikes;
mod mount_errors;
mod mounts;
mod new_version;
mod remedies;
mod task_settings;
mod waits;

pub use clues::Clues;
pub use evidence::{claim_evidence, instance_evidence, unhealthy};
pub use lookalikes::{Likeness, Lookalikes};
pub use mount_errors::Stage;
pub use mounts::{check_file_system, how_broken, mount_evidence, stop_holders};
pub use remedies::bring_back;
pub use waits::Wait;
