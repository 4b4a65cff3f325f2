//! What several rules say alike.

mod causes;
mod clues;
mod dead_claims;
mod evidence;
mod logs;
mod lookalikes;
mod mount_errors;
mod mounts;
mod new_version;
mod remedies;
mod waits;

pub use evidence::{claim_evidence, instance_evidence, unhealthy};
pub use lookalikes::{Likeness, Lookalikes};
pub use mount_errors::Stage;
pub use mounts::{check_file_system, how_broken, mount_evidence, stop_holders};
pub use remedies::bring_back;
pub use waits::Wait;
