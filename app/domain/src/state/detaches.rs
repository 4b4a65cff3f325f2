//! Decides whether a controller has taken the disk from a lost writer's node, which proves that the
//! writer can no longer write.

use jiff::SignedDuration;

use super::index::Index;
use crate::memory::{LostWriter, Memory};

/// Nodes and plugins are read before volumes. So the news that Nomad had lost the node or the
/// controller can come this long after the news of the release.
const READ_LAG: SignedDuration = SignedDuration::from_secs(5);

/// Whether it is too late for news that would show that the release detached nothing.
pub(super) fn is_final(index: &Index, writer: &LostWriter) -> bool {
    index.clock.has_passed(writer.released_at, READ_LAG)
}

/// Whether the release of the writer's claim must have made a controller detach the disk from its
/// node.
pub(super) fn release_detached_the_disk(
    index: &Index,
    writer: &LostWriter,
    earlier: &Memory,
    memory: &Memory,
) -> bool {
    let (Some(before), Some(volume)) = (
        earlier.volumes.get(&writer.volume),
        index.facts.volumes.get(&writer.volume),
    ) else {
        // Deregistering a volume detaches nothing.
        return false;
    };
    let would_detach = before
        .registration
        .as_ref()
        .is_some_and(|it| it.is_detached_on_release && it.create_index == volume.create_index);
    would_detach
        && !may_be_kept_attached(writer, memory)
        && had_controller_to_detach(index, writer, earlier.last_look.is_some())
}

/// Nomad leaves the disk attached for another holder on the same node. Nothing shows whether a new
/// holder came before the release or after it, so any holder that may be there counts.
pub(super) fn may_be_kept_attached(writer: &LostWriter, memory: &Memory) -> bool {
    let Some(volume) = memory.volumes.get(&writer.volume) else {
        return false;
    };
    let mut holders = volume.holders.values();
    holders.any(|holder| holder.node.is_none() || holder.node == writer.writer.node)
}

/// Nomad frees a claim without detaching the disk while it lists no controller, and when it has
/// forgotten the node. `was_watching` says that csiwatch saw the release happen. Otherwise the
/// controller may have come only after it.
pub(super) fn had_controller_to_detach(
    index: &Index,
    writer: &LostWriter,
    was_watching: bool,
) -> bool {
    let is_node_known = writer
        .writer
        .node
        .as_ref()
        .is_some_and(|node| index.node(node).is_some());
    index.facts.detaches(&writer.plugin) == Some(true)
        && !index.wants_writer_to_run(writer)
        && is_node_known
        && (was_watching || has_controller_older_than_loss(index, writer))
}

fn has_controller_older_than_loss(index: &Index, writer: &LostWriter) -> bool {
    let lost_at = match index.allocation(&writer.writer.allocation) {
        Some(alloc) => Some(alloc.modified_at),
        None => writer.doubted_at.or(writer.writer.since),
    };
    let plugin = index.facts.plugins.get(&writer.plugin);
    let (Some(lost_at), Some(detail)) = (lost_at, plugin.and_then(|it| it.detail.as_ref())) else {
        return false;
    };
    detail
        .controllers
        .values()
        .filter_map(|controller| index.allocation(&controller.allocation))
        .any(|controller| controller.created_at <= lost_at)
}
