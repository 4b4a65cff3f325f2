//! Turns problems into incidents, and incidents into alerts. Someone who reads only the alerts
//! knows what is open, and how bad it is.

mod alert;
mod harm;
mod incident;
mod nomad_outage;
mod open_incident;
mod problems;
mod tracker;

pub use alert::{Alert, Event, OwnTopic, Status, Topic};
pub use harm::{Harm, Harms};
pub use incident::{
    Delivery, Incident, IncidentAlert, IncidentEvidence, IncidentFinding, IncidentNote,
};
pub use tracker::Alerts;
