//! The one way in which csiwatch writes to Nomad: plan, confirm, read afresh and plan again, audit, apply,
//! read back. The browser, the API and `csiwatch fix` all come through here.

mod actor;
mod applying;
mod backend;
mod ending;
mod mutes;
mod notes;
mod planning;
mod refusal;
mod runner;
mod secrets;
mod secrets_text;
mod signature;

pub use actor::Actor;
pub use applying::Confirmation;
pub use backend::{Actions, Backend, Permit};
pub use planning::Order;
pub use refusal::Refusal;
pub use secrets::RestoreSecrets;
pub use signature::Signature;
