//! Decides when a node's unmount events prove the exit of an allocation that Nomad no longer has.
//!
//! Nomad keeps no record of a purged allocation's exit. Its client unmounts once the task has
//! ended, so that unmount serves as the report. But an unmount that the reaper asks for looks the
//! same, and ends no task.

use jiff::{SignedDuration, Timestamp};

use super::index::Index;
use crate::facts::NodeEventKind;
use crate::memory::{LostWriter, Memory};
use crate::names::NodeId;

/// By default, a client allows no longer kill timeout than this.
const LONGEST_KILL: SignedDuration = SignedDuration::from_secs(30);
/// A client's own unmount can take this long.
const SLOW_UNMOUNT: SignedDuration = SignedDuration::from_secs(10);
/// A client sends its events every two seconds.
const EVENT_LAG: SignedDuration = SignedDuration::from_secs(5);

/// The time of the unmount that proves that the writer's task has ended.
///
/// Of two unmounts, one must be the client's. A single unmount counts only if nothing points to the
/// reaper, and, because the reaper can also come unseen, only once the client has had the time to
/// kill the task.
pub(super) fn unmount_that_proves_exit(
    index: &Index,
    writer: &LostWriter,
    memory: &Memory,
) -> Option<Timestamp> {
    if let Some(second) = nth_unmount(index, writer, memory, 2) {
        return Some(second);
    }
    let first = unmount_by_its_client(index, writer, memory)?;
    if client_had_time_to_kill(index, writer) {
        Some(first)
    } else {
        None
    }
}

/// The time of the writer's first unmount, unless there is a sign that the reaper asked for it.
pub(super) fn unmount_by_its_client(
    index: &Index,
    writer: &LostWriter,
    memory: &Memory,
) -> Option<Timestamp> {
    if writer.has_claim || writer.reaper_may_have_unmounted {
        return None;
    }
    nth_unmount(index, writer, memory, 1)
}

fn client_had_time_to_kill(index: &Index, writer: &LostWriter) -> bool {
    let since = writer.doubted_at.unwrap_or(writer.released_at);
    index.is_node_in_contact(writer) && index.clock.has_passed(since, time_to_kill(writer))
}

/// Within this time, a client that is in contact kills a purged task, releases its claim, and says
/// so.
fn time_to_kill(writer: &LostWriter) -> SignedDuration {
    writer
        .stop_time
        .unwrap_or(LONGEST_KILL)
        .saturating_add(EVENT_LAG)
}

/// When the node had reported `n` unmounts for the writer and `n` for each allocation that shared
/// the volume there. Events name no allocation, so they can only be counted.
fn nth_unmount(index: &Index, writer: &LostWriter, memory: &Memory, n: usize) -> Option<Timestamp> {
    let node = NodeId::from(writer.writer.node.as_ref()?);
    if index.has_namesake_on(&writer.volume, &node) {
        return None;
    }
    let events = memory.node_events.get(&node)?.iter().filter(|event| {
        event.volume.as_deref() == Some(&writer.volume.id)
            && event.error.is_none()
            && Some(event.at) >= writer.writer.since
    });
    // The writer's predecessor unmounts after the writer was placed, but before the writer mounts.
    let mounted_at = events
        .clone()
        .find(|event| event.kind == NodeEventKind::Mount)
        .map(|event| event.at);
    let counted_after = mounted_at.max(writer.unmounts_count_after);
    // Once the next allocation has mounted there, an unmount may be that allocation's.
    let mut unmounts = events
        .filter(|event| Some(event.at) > counted_after)
        .take_while(|event| event.kind == NodeEventKind::Unmount);
    let needed = (writer.neighbours + 1) * n;
    unmounts.nth(needed - 1).map(|event| event.at)
}

/// Whether the writer's client would have released the claim by now. A claim that goes later was
/// taken by the reaper.
pub(super) fn is_too_late_for_its_client(index: &Index, writer: &LostWriter) -> bool {
    writer.doubted_at.is_some_and(|at| {
        index.clock.now.duration_since(at) > time_to_kill(writer).saturating_add(SLOW_UNMOUNT)
    })
}
