//! The figures that are sent beside a report: how full each volume is, and how much I/O it does.

use std::collections::{HashMap, HashSet};

use domain::facts::{IoReading, Reading};

use super::monitor::Monitor;
use super::tracker::{Bookmark, TrackedMount};

pub fn collect(all: &[TrackedMount], monitor: &Monitor) -> (Vec<Reading>, Vec<IoReading>) {
    let mut volumes_by_device = HashMap::<&str, HashSet<&str>>::new();
    for (tracked, bookmark) in mounted_or_held(all) {
        if !tracked.is_staging() {
            let volumes = volumes_by_device.entry(&bookmark.subtree.device);
            volumes.or_default().insert(&tracked.mount.of.volume);
        }
    }
    let mut usage = Vec::new();
    let mut io = Vec::new();
    for (tracked, bookmark) in mounted_or_held(all) {
        let volumes_on_device = volumes_by_device
            .get(&*bookmark.subtree.device)
            .map_or(0, HashSet::len);
        // A staging mount has the same figures as the allocations' mounts that are made from it.
        if tracked.is_staging() && volumes_on_device > 0 {
            continue;
        }
        let is_partial = match &tracked.entry {
            Some(entry) => entry.is_partial,
            None => bookmark.subtree.root != "/",
        };
        // The figures are those of the whole file system, which may hold more than this volume.
        let is_shared = !tracked.mount.of.is_block_device && (is_partial || volumes_on_device > 1);
        if let Some(reading) = io_reading(tracked, monitor, is_shared) {
            io.push(reading);
        }
        if let Some(reading) = usage_reading(tracked, monitor, is_shared) {
            usage.push(reading);
        }
    }
    (usage, io)
}

fn mounted_or_held(all: &[TrackedMount]) -> impl Iterator<Item = (&TrackedMount, &Bookmark)> {
    all.iter()
        .filter(|it| it.release.is_none())
        .filter_map(|it| Some((it, it.bookmark.as_ref()?)))
}

fn io_reading(tracked: &TrackedMount, monitor: &Monitor, is_shared: bool) -> Option<IoReading> {
    let meter = monitor.meter(tracked)?;
    Some(IoReading {
        allocation: tracked.mount.of.allocation.clone(),
        volume: tracked.mount.of.volume.clone(),
        is_shared,
        rates: meter.rates?,
        is_writing: meter.is_writing(),
    })
}

fn usage_reading(tracked: &TrackedMount, monitor: &Monitor, is_shared: bool) -> Option<Reading> {
    let entry = tracked.entry.as_ref()?;
    let space = monitor.space(entry)?;
    Some(Reading {
        allocation: tracked.mount.of.allocation.clone()?,
        volume: tracked.mount.of.volume.clone(),
        device: tracked.mount.device.clone(),
        server: entry.server().map(Into::into),
        is_shared,
        ..space.to_reading()
    })
}
