//! Incidents, and the messages that tell of them. Whoever reads only the messages knows what is open, and how bad it is.

mod alert;
mod blindness;
mod incident;
mod ongoing;
mod tracker;

pub use alert::{Alert, Event, OwnTopic, Status, Topic};
pub use incident::{Clue, Delivery, Found, Incident, Remark, Turn};
pub use tracker::Alerts;
