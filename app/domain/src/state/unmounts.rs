//! What a node's unmounts prove of an allocation that Nomad no longer has.

use jiff::{SignedDuration, Timestamp};

use super::index::Index;
use crate::facts::{NodeEvent, NodeEventKind};
use crate::memory::{LostWriter, Memory};
use crate::names::NodeId;

/// A client allows no longer kill timeout, by default.
const LONGEST_KILL: SignedDuration = SignedDuration::from_secs(30);
/// A client's own unmount can take this long.
const SLOW_UNMOUNT: SignedDuration = SignedDuration::from_secs(10);
/// A client sends its events every two seconds.
const EVENT_LAG: SignedDuration = SignedDuration::from_secs(5);

/// Nomad keeps no record of a purged allocation's exit. Its client unmounts once the task has ended, so that unmount is
/// the report. The reaper's unmount looks the same and ends no task, so where the reaper may have come it takes a second.
/// The reaper can also come unseen, so a lone unmount counts only once the client has had the time to kill the task.
pub(super) fn own_unmount(
    index: &Index,
    writer: &LostWriter,
    memory: &Memory,
) -> Option<Timestamp> {
    let is_killed = || {
        writer
            .writer
            .node
            .as_ref()
            .is_some_and(|node| index.node_is_ready(node))
            && index.clock.has_passed(
                writer.doubted_at.unwrap_or(writer.released_at),
                time_to_kill(writer),
            )
    };
    unmount(index, writer, memory, 2)
        .or_else(|| lone_unmount(index, writer, memory).filter(|_| is_killed()))
}

/// By then a client that is in contact has killed a purged task, released its claim, and said so.
fn time_to_kill(writer: &LostWriter) -> SignedDuration {
    writer
        .stop_time
        .unwrap_or(LONGEST_KILL)
        .saturating_add(EVENT_LAG)
}

pub(super) fn lone_unmount(
    index: &Index,
    writer: &LostWriter,
    memory: &Memory,
) -> Option<Timestamp> {
    unmount(index, writer, memory, 1)
        .filter(|_| !writer.has_claim && !writer.reaper_may_have_unmounted)
}

/// The unmount by which the writer, and each that shared the volume on its node, has had so many.
fn unmount(index: &Index, writer: &LostWriter, memory: &Memory, each: usize) -> Option<Timestamp> {
    let node = NodeId::from(writer.writer.node.as_ref()?);
    if index.has_namesake_on(&writer.volume, &node) {
        return None;
    }
    let is_its =
        |it: &&NodeEvent| it.volume.as_deref() == Some(&writer.volume.id) && it.error.is_none();
    let events = memory
        .node_events
        .get(&node)?
        .iter()
        .filter(is_its)
        .filter(|it| Some(it.at) >= writer.writer.since);
    // The allocation that it replaced unmounts after it was made, but before it mounts.
    let mounted_at = events
        .clone()
        .find(|it| it.kind == NodeEventKind::Mount)
        .map(|it| it.at);
    let later = events.filter(|it| Some(it.at) > mounted_at.max(writer.unmounts_count_after));
    // Once the next allocation has mounted there, an unmount may be that one's.
    let mut unmounts = later.take_while(|it| it.kind == NodeEventKind::Unmount);
    unmounts
        .nth((writer.neighbours + 1) * each - 1)
        .map(|it| it.at)
}

/// Whether it is the reaper that takes its claim, if that goes only now.
pub(super) fn is_too_late_for_its_client(index: &Index, writer: &LostWriter) -> bool {
    writer.doubted_at.is_some_and(|at| {
        index.clock.now.duration_since(at) > time_to_kill(writer).saturating_add(SLOW_UNMOUNT)
    })
}
