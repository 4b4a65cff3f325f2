//! Steps the domain's incidents, stores them, and sends their alerts to each webhook, in order and
//! at least once.

mod alerting;
mod alertmanager;
mod flags;
mod message;
mod notifier;
mod state;
mod webhook;

pub use alerting::Alerting;
pub use flags::WebhookFlags;
pub use notifier::Notifier;
#[cfg(test)]
pub use state::State;
