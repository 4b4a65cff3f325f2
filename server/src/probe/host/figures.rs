//! The figures that go beside a report: how full each volume is, and how hard it works.

use std::collections::{HashMap, HashSet};

use domain::facts::{IoReading, Reading};

use super::calls::Space;
use super::followed::Followed;
use super::vitals::Vitals;

pub fn of(all: &[Followed], vitals: &Vitals) -> (Vec<Reading>, Vec<IoReading>) {
    let in_use = || {
        all.iter()
            .filter(|it| it.release.is_none())
            .filter_map(|it| Some((it, it.mark.as_ref()?)))
    };
    let mut volumes_on = HashMap::<&str, HashSet<&str>>::new();
    for (followed, mark) in in_use().filter(|(it, _)| it.mount.of.allocation.is_some()) {
        volumes_on
            .entry(&mark.files.device)
            .or_default()
            .insert(&followed.mount.of.volume);
    }
    let (mut readings, mut io) = (Vec::new(), Vec::new());
    for (followed, mark) in in_use() {
        let (path, volumes) = (&followed.mount.of, volumes_on.get(&*mark.files.device));
        // A staging mount has the same figures as its allocations' mounts.
        if path.allocation.is_none() && volumes.is_some() {
            continue;
        }
        let is_a_part = followed
            .entry
            .as_ref()
            .map_or(mark.files.root != "/", |entry| entry.is_a_part);
        let is_shared =
            !path.is_block_device && (is_a_part || volumes.is_some_and(|all| all.len() > 1));
        if let Some((meter, rates)) = vitals
            .meter(followed)
            .and_then(|meter| Some((meter, meter.rates?)))
        {
            let (allocation, volume) = (path.allocation.clone(), path.volume.clone());
            io.push(IoReading {
                allocation,
                volume,
                is_shared,
                rates,
                is_writing: meter.is_writing(),
            });
        }
        let (Some(entry), Some(allocation)) = (&followed.entry, &path.allocation) else {
            continue;
        };
        let Some(Space {
            bytes: (bytes_used, bytes_total),
            inodes,
        }) = vitals.space(entry)
        else {
            continue;
        };
        readings.push(Reading {
            allocation: allocation.clone(),
            volume: path.volume.clone(),
            device: followed.mount.device.clone(),
            server: entry.server().map(Into::into),
            inodes: Some(inodes).filter(|(_, total)| *total > 0),
            inodes_share: inodes.0 as f32 / inodes.1.max(1) as f32,
            is_shared,
            bytes_used,
            bytes_total,
        });
    }
    (readings, io)
}
