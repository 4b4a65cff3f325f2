//! Steps the domain's incidents, stores them, and sends their alerts to a webhook, in order and at
//! least once.

mod alerting;
mod message;
mod notifier;
mod webhook;

pub use alerting::Alerting;
pub use message::Format;
pub use notifier::Notifier;
#[cfg(test)]
pub use notifier::State;
pub use webhook::Webhook;
