//! Gathers what the facts show about the volume, the node and the plugin when a mount fails or hangs.

mod attempt;
mod differences;
mod peers;
mod recent;
mod set_up;

use jiff::Timestamp;

use self::attempt::MountAttempt;
use super::waits::requested_volumes;
use crate::diagnosis::context::Context;
use crate::state::{AllocationReport, VolumeReport};

pub use self::attempt::Clues;

/// The clues to why an allocation could not mount `volumes` at that time. For each volume, what is set up wrongly comes
/// first, then what differs from the volumes and nodes that work, and then what happened just before.
pub fn gather_clues(
    context: &Context,
    alloc: &AllocationReport,
    volumes: &[&VolumeReport],
    at: Timestamp,
) -> Clues {
    let mut clues = Clues::default();
    for (volume, request) in requested_volumes(context, alloc) {
        if !volumes.iter().any(|it| it.this == volume.this) {
            continue;
        }
        let Some(plugin) = context.plugin_of(volume) else {
            continue;
        };
        let attempt = MountAttempt {
            context,
            alloc,
            request,
            volume,
            plugin,
            at,
        };
        set_up::check(&attempt, &mut clues);
        differences::check(&attempt, &mut clues);
        recent::check(&attempt, &mut clues);
    }
    clues
}
