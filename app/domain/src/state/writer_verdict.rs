//! Decides whether a lost writer may still be writing, from what `lost_writer.rs` has recorded. The
//! cases are in that file.

use jiff::SignedDuration;

use super::index::Index;
use super::lost_writer::REPORT_LAG;
use super::{detaches, unmounts};
use crate::memory::{LostWriter, Memory};

/// How far the clocks of two hosts may differ without that deciding which event came first.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    MayBeWriting,
    /// It may still run, but it cannot write.
    MayBeReading,
    /// It has stopped, but perhaps only after the next writer began.
    StoppedLate,
    /// It needs no attention. It is still followed, because Nomad's record of it can yet show that
    /// it ran on.
    Cleared,
    /// Nothing more can be learned of it, so it is dropped from the memory.
    Forget,
}

pub(super) fn verdict(index: &Index, writer: &LostWriter, memory: &Memory) -> Verdict {
    let has_stopped = writer.stopped_by.is_some() && !writer.is_still_seen();
    if has_stopped && stopped_before_successor(writer) {
        return Verdict::Forget;
    }
    let is_cleared = is_vouched_for(index, writer, memory) || is_cleared_by_probe(writer, memory);
    let cannot_write = !writer.can_write();
    if cannot_write && (writer.runs || writer.has_claim && !has_stopped && !is_cleared) {
        Verdict::MayBeReading
    } else if cannot_write || is_cleared {
        if may_yet_be_disproved(index, writer) {
            Verdict::Cleared
        } else {
            Verdict::Forget
        }
    } else if has_stopped {
        Verdict::StoppedLate
    } else {
        Verdict::MayBeWriting
    }
}

/// A person's word holds until the writer is seen to have run after it, and never while Nomad means
/// the writer to run.
fn is_vouched_for(index: &Index, writer: &LostWriter, memory: &Memory) -> bool {
    let Some(&vouched_at) = memory.vouched.get(&writer.allocation_id()) else {
        return false;
    };
    !writer.ran_after(vouched_at) && !writer.is_still_seen() && !index.wants_writer_to_run(writer)
}

/// A probe that found the writer gone does not excuse a known overlap with the next writer.
fn is_cleared_by_probe(writer: &LostWriter, memory: &Memory) -> bool {
    memory.seen_gone.contains_key(&writer.allocation_id()) && writer.overlap().is_none()
}

/// Whether Nomad can still bring news that undoes what cleared the writer.
fn may_yet_be_disproved(index: &Index, writer: &LostWriter) -> bool {
    let may_not_be_detached = writer.is_detached && !detaches::is_final(index, writer);
    may_not_be_detached || writer.has_claim || index.allocation(&writer.writer.allocation).is_some()
}

/// Whether the writer is known to have stopped before the next writer, if any, got the disk.
fn stopped_before_successor(writer: &LostWriter) -> bool {
    let Some(stopped_by) = writer.stopped_by else {
        return false;
    };
    let Some(succeeded_at) = writer.succeeded_at() else {
        return true;
    };
    // A client that stayed in contact releases a claim only after the exit, whatever its clock
    // says.
    let margin = if writer.was_cut_off {
        CLOCK_SLACK
    } else {
        -REPORT_LAG
    };
    succeeded_at.duration_since(stopped_by) >= margin
}

/// Whether the report that the writer has gone may still be on its way. That keeps an alarm quiet,
/// and never a guard.
pub(super) fn may_be_leaving(index: &Index, writer: &LostWriter, memory: &Memory) -> bool {
    if writer.stopped_by.is_some() && writer.is_left_mounted {
        return true;
    }
    if writer.was_cut_off || writer.was_seen_running {
        return false;
    }
    let seems_to_have_exited = match index.allocation(&writer.writer.allocation) {
        Some(alloc) => alloc.has_exited(),
        None => unmounts::unmount_by_its_client(index, writer, memory)
            .is_some_and(|at| !writer.ran_after(at)),
    };
    seems_to_have_exited || !is_exit_report_overdue(index, writer)
}

fn is_exit_report_overdue(index: &Index, writer: &LostWriter) -> bool {
    let awaited_since = if writer.has_claim {
        writer.doubted_at
    } else if let Some(succeeded_at) = writer.succeeded_at() {
        Some(succeeded_at.min(writer.released_at))
    } else {
        Some(writer.released_at)
    };
    awaited_since.is_some_and(|at| index.clock.has_passed(at, REPORT_LAG))
}
