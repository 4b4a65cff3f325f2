//! The one way in which csiwatch changes Nomad: plan, confirm, read afresh and plan again, audit,
//! apply, read back. The browser, the API and `csiwatch fix` all come through [`Actions`].

mod actor;
mod applying;
mod backend;
mod cancelling;
mod confirmation;
mod mutes;
mod notes;
mod pending;
mod planning;
mod refusal;
mod runner;
mod secrets;
mod secrets_text;
mod service;
mod signature;

pub use actor::Actor;
pub use backend::{Backend, Permit};
pub use confirmation::Confirmation;
pub use refusal::Refusal;
pub use secrets::GivenSecrets;
pub use service::Actions;
pub use signature::Signature;
