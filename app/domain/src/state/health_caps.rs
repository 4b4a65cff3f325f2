//! Limits the health of the allocations, jobs and nodes that use a single-writer disk, while that
//! disk has two writers or a writer that has been in doubt for longer than the grace period.

use std::sync::Arc;

use super::disk::{Disk, DiskUser};
use crate::clock::Clock;
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::table::HashMap;

/// The best health that each such object may have. `Health` sorts worst first, so `min` is the worse.
#[derive(Default)]
pub(super) struct HealthCaps<'a>(HashMap<&'a Ref, Health>);

impl<'a> HealthCaps<'a> {
    pub fn of(disks: &'a [Arc<Disk>], clock: &'a Clock) -> Self {
        let mut caps = Self::default();
        for disk in disks {
            if !disk.one_writer || disk.volumes.is_empty() {
                continue;
            }
            if disk.is_contested() {
                for object in disk.users().flat_map(DiskUser::parties) {
                    // Two writers damage the job's data, but the node still runs its other work.
                    let cap = match object.kind {
                        Kind::Node => Health::Degraded,
                        _ => Health::Down,
                    };
                    caps.lower(object, cap);
                }
            }
            for object in disk.overdue_doubts(clock).flat_map(DiskUser::parties) {
                caps.lower(object, Health::Degraded);
            }
        }
        caps
    }

    fn lower(&mut self, object: &'a Ref, health: Health) {
        let cap = self.0.entry(object).or_insert(health);
        *cap = health.min(*cap);
    }

    pub fn contains(&self, object: &Ref) -> bool {
        self.0.contains_key(object)
    }

    /// The worse of `health` and the object's cap.
    pub fn apply(&self, object: &Ref, health: Health) -> Health {
        self.0.get(object).map_or(health, |cap| health.min(*cap))
    }
}
