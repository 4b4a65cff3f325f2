//! A call that writes a volume's record back erases each claim that was taken meanwhile, and brings
//! back each that was released. So the volume's claims must be at rest.

use crate::facts::ClaimMode;
use crate::plans::blocker::Blocker;
use crate::report::Report;
use crate::state::{ClaimState, VolumeReport};

pub(super) fn blockers<'a>(report: &'a Report, volume: &'a VolumeReport) -> Vec<Blocker<'a>> {
    let mut blockers = Vec::new();
    for claim in &volume.claims {
        let is_stopping = matches!(claim.state, ClaimState::Releasing | ClaimState::Stuck);
        if is_stopping || claim.state.is_dead() && claim.holder_exited {
            blockers.push(Blocker::ClaimBeingReleased {
                volume: &volume.this,
                claim,
            });
        } else if claim.state != ClaimState::Live {
            blockers.push(Blocker::HolderLost {
                volume: &volume.this,
                claim,
            });
        }
    }
    for allocation in report.starting_with(volume) {
        blockers.push(Blocker::ClaimBeingTaken {
            job: &allocation.job,
        });
    }
    // Nomad can place a waiting writer at any moment, unless a claim keeps it out. A system job always
    // counts as waiting, so it must not block the grow of a disk that it shares with other writers.
    let mut claims = volume.claims.iter();
    let is_open = !claims.any(|claim| volume.bars(claim, ClaimMode::Write));
    if volume.claims.is_empty() || (is_open && volume.disk.one_writer) {
        let waiting = volume
            .disk
            .waiting
            .iter()
            .filter(|it| it.volume == volume.this);
        blockers.extend(waiting.map(|it| Blocker::ClaimBeingTaken { job: &it.job }));
    }
    // Whoever has the disk without a live claim would not have its file system grown, and would
    // hide a claim that the call erases.
    for user in report
        .disks_of(volume.spec())
        .into_iter()
        .flat_map(|disk| disk.users())
    {
        let is_named_above = user.claim.is_some() && user.volume.as_ref() == Some(&volume.this);
        if is_named_above || user.claim == Some(ClaimState::Live) {
            continue;
        }
        if user.is_running() || user.is_known_only_to_a_probe() {
            blockers.push(Blocker::in_use(report, user));
        } else {
            blockers.push(Blocker::UserInDoubt { user });
        }
    }
    blockers
}
