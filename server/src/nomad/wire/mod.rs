//! Nomad's JSON. A field that is not named here is never parsed, which is what keeps secrets out.
//!
//! Fields come and go between versions and are often `null`, so each has a default. Only an object's ID is
//! required, so that a reply from something other than Nomad is an error and not an empty object.

mod allocation;
mod cluster;
mod items;
mod job;
mod node;
mod plugin;
mod volume;

use std::collections::BTreeMap;

pub use allocation::Allocation;
pub use cluster::{Event, Events, Members};
pub use items::Items;
use jiff::Timestamp;
pub use job::{Evaluation, Job, JobStub};
pub use node::Node;
pub use plugin::Plugin;
use serde::{Deserialize, Deserializer};
pub use volume::Volume;

fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn nanoseconds(since_epoch: i64) -> Option<Timestamp> {
    Timestamp::from_nanosecond(since_epoch.into()).ok().filter(|_| since_epoch > 0)
}

/// Go writes a time that was never set as the year 1.
fn time(text: &str) -> Option<Timestamp> {
    text.parse().ok().filter(|time| *time > Timestamp::UNIX_EPOCH)
}

#[derive(Deserialize)]
struct Topology {
    #[serde(rename = "Segments", default, deserialize_with = "or_default")]
    segments: BTreeMap<String, String>,
}

#[cfg(test)]
mod tests {
    use domain::facts::{ClientStatus, NodeStatus};
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn nulls_unknown_fields_and_unknown_words_are_tolerated() {
        let alloc: Allocation =
            from_value(json!({"ID": "a", "ClientStatus": "hibernating", "TaskStates": null, "New": 1})).unwrap();
        assert_eq!(alloc.to_fact(None).client, ClientStatus::Unknown);
        let node: Node =
            from_value(json!({"ID": "n", "Status": "resting", "Events": null, "LastDrain": null})).unwrap();
        assert_eq!(node.to_fact().status, NodeStatus::Unrecognised);
        let volume: Volume = from_value(json!({"ID": "v", "Topologies": [null, {"Segments": {"zone": "a"}}]})).unwrap();
        assert_eq!(volume.spec().topologies.len(), 1);
    }

    #[test]
    fn a_reply_without_an_id_is_not_an_object() {
        assert!(from_value::<Volume>(json!({"Error": "failed"})).is_err());
        assert!(from_value::<Plugin>(json!({})).is_err());
    }
}
