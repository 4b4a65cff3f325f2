//! Nomad's JSON. A field that is not named here is never parsed, which is what keeps secrets out.
//!
//! Fields come and go between versions and are often `null`, so each has a default. Only an
//! object's ID is required, so that a reply from something other than Nomad is an error and not an
//! empty object.

mod allocation;
mod cluster;
mod disks;
mod evaluation;
mod fields;
mod host_volume;
mod items;
mod job;
mod node;
mod plugin;
mod snapshot;
mod volume;

pub use allocation::Allocation;
pub use cluster::{Event, Events, Members, Namespace};
pub use disks::{ClientStatistics, ExternalVolumes};
pub use evaluation::Evaluation;
pub use host_volume::{DynamicVolume, StickyClaim};
pub use items::Items;
pub use job::{Job, JobStub};
pub use node::Node;
pub use plugin::Plugin;
pub use snapshot::Snapshots;
pub use volume::Volume;

#[cfg(test)]
mod tests {
    use domain::facts::{ClientStatus, NodeStatus};
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn nulls_unknown_fields_and_unknown_words_are_tolerated() {
        let alloc: Allocation = from_value(
            json!({"ID": "a", "ClientStatus": "hibernating", "TaskStates": null, "New": 1}),
        )
        .unwrap();
        assert_eq!(alloc.to_fact(None).client, ClientStatus::Unknown);
        let node: Node =
            from_value(json!({"ID": "n", "Status": "resting", "Events": null, "LastDrain": null}))
                .unwrap();
        assert_eq!(node.to_fact().status, NodeStatus::Unrecognised);
        let volume: Volume =
            from_value(json!({"ID": "v", "Topologies": [null, {"Segments": {"zone": "a"}}]}))
                .unwrap();
        assert_eq!(volume.spec().topologies.len(), 1);
    }

    #[test]
    fn a_reply_without_an_id_is_not_an_object() {
        assert!(from_value::<Volume>(json!({"Error": "failed"})).is_err());
        assert!(from_value::<Plugin>(json!({})).is_err());
    }
}
