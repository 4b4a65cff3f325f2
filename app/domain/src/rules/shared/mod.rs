//! What several rules say alike.

mod causes;
mod dead_claims;
mod evidence;
mod remedies;

pub use evidence::{claim_evidence, instance_evidence, unhealthy};
