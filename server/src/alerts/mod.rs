//! Follows the domain's incidents, files them, and sends their alerts to a webhook, in order and at least once.

mod desk;
mod message;
mod notifier;
mod webhook;

pub use desk::Desk;
pub use message::Format;
pub use notifier::Notifier;
#[cfg(test)]
pub use notifier::State;
pub use webhook::Webhook;
