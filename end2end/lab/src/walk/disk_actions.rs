//! Grows disks, and takes, restores and deletes their snapshots. A grow must erase no claim and
//! nothing of the spec, and no snapshot may go but those that the action may remove.
//!
//! Only a walk with a real controller has a provider, and so these actions.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::actions::{apply_plan, prepare};
use super::hosts::PLUGIN;
use super::moves::{DISKS, SplitMix64, VOLUMES};
use super::state::Walk;
use crate::{Capability, Cluster, MIB, Snapshot, merge, pluck, text, wait_for};

const ACTIONS: [&str; 4] = [
    "snapshot-volume",
    "grow-volume",
    "restore-snapshot",
    "delete-snapshot",
];
/// The fields of a volume that a grow must leave as they are.
const SPEC: [&str; 7] = [
    "Name",
    "ExternalID",
    "PluginID",
    "RequestedCapabilities",
    "Parameters",
    "Context",
    "MountOptions",
];
/// The size of the file systems on the walk's machines.
const DISK_BYTES: u64 = 16 * MIB;
/// Nothing grows those file systems, so a disk grows by less than csiwatch expects them to follow.
const GROWTH_BYTES: u64 = 4_096;
const CANCEL_AFTER: Duration = Duration::from_secs(30);

/// Gives the provider the walk's disks, each with a snapshot that csiwatch did not take.
pub fn set_up_provider(lab: &Cluster) -> Result<()> {
    let provider = lab.provider(PLUGIN);
    provider.offer(&Capability::ALL)?;
    // Nomad cannot call the plugin of a synthetic node.
    provider.skip_node_step()?;
    for disk in DISKS {
        provider.create_disk(disk.trim_start_matches("ext-"), DISK_BYTES)?;
        provider.take_snapshot(disk, &format!("by-hand-{disk}"))?;
    }
    Ok(())
}

/// Plans one of the actions, and applies it if csiwatch allows it.
pub fn try_a_random_one(walk: &mut Walk, seed: u64) -> Result<()> {
    if !walk.has_controller {
        return Ok(());
    }
    prepare(walk)?;
    let mut random = SplitMix64(!seed);
    let mut volume = random.pick(&VOLUMES).to_owned();
    // A volume that a task has is where a grow can do harm.
    if !walk.hosts.tasks.is_empty() && random.below(3) > 0 {
        volume = walk.hosts.tasks[random.below(walk.hosts.tasks.len())]
            .volume()
            .into();
    }
    let action = random.pick(&[
        ACTIONS[0], ACTIONS[0], ACTIONS[1], ACTIONS[1], ACTIONS[2], ACTIONS[3],
    ]);
    let attempt = Attempt::plan(walk, action, &volume, &mut random)?;
    if attempt.plan["allowed"] == true {
        attempt.apply(walk)?;
    } else if let Some(code) = pluck(&attempt.plan["blockers"], "code").first() {
        walk.count(format!("plans blocked as {code}"));
    }
    Ok(())
}

/// Fails unless each of the actions goes through on that volume, which is safe to act on.
pub fn run_each(walk: &mut Walk, volume: &str) -> Result<()> {
    if !walk.has_controller {
        return Ok(());
    }
    let mut random = SplitMix64(0);
    for action in ACTIONS {
        // Older versions of Nomad cannot grow a volume.
        if action == "grow-volume" && walk.lab.options.minor_version() < 6 {
            continue;
        }
        let attempt = wait_for(action, || {
            let attempt = Attempt::plan(walk, action, volume, &mut random)?;
            let plan = &attempt.plan;
            ensure!(
                plan["allowed"] == true && plan["vouches_for"] == json!([]),
                "it is safe, and is not simply allowed: {plan}"
            );
            Ok(attempt)
        })?;
        let run = attempt.apply(walk)?;
        ensure!(
            run["state"] == "succeeded",
            "{action} is safe, and did not succeed"
        );
    }
    Ok(())
}

struct Attempt {
    request: Value,
    plan: Value,
    before: Storage,
}

/// What Nomad and the provider have at one moment.
struct Storage {
    /// The target as Nomad has it, or `null`.
    volume: Value,
    disks: Vec<(String, u64)>,
    snapshots: Vec<Snapshot>,
}

impl Storage {
    fn read(lab: &Cluster, volume: &str) -> Result<Self> {
        let provider = lab.provider(PLUGIN);
        Ok(Self {
            volume: lab.nomad.fetch(&format!("/v1/volume/csi/{volume}"))?.json(),
            disks: provider.disks(),
            snapshots: provider.snapshots(),
        })
    }

    fn disk(&self) -> &str {
        text(&self.volume["ExternalID"])
    }

    fn size(&self) -> u64 {
        let found = self.disks.iter().find(|(id, _)| id == self.disk());
        found.map_or(0, |(_, size)| *size)
    }

    fn has_claim(&self, allocation: &str) -> bool {
        self.volume["WriteAllocs"].get(allocation).is_some()
    }

    /// The snapshots that `other` lacks.
    fn snapshots_not_in(&self, other: &Self) -> Vec<&Snapshot> {
        self.snapshots
            .iter()
            .filter(|it| !other.snapshots.contains(it))
            .collect()
    }
}

impl Attempt {
    fn plan(walk: &Walk, action: &str, volume: &str, random: &mut SplitMix64) -> Result<Self> {
        let before = Storage::read(&walk.lab, volume)?;
        // One in four can be of any disk, which csiwatch must refuse unless that is the volume's.
        let of_any_disk = random.below(4) == 0;
        let mut ids = Vec::new();
        for snapshot in &before.snapshots {
            if of_any_disk || snapshot.disk == before.disk() {
                ids.push(snapshot.id.as_str());
            }
        }
        let snapshot = if ids.is_empty() {
            "snap-none"
        } else {
            random.pick(&ids)
        };
        let options = match action {
            "grow-volume" => json!({"size": format!("{}B", before.size() + GROWTH_BYTES)}),
            "snapshot-volume" => json!({"keep": random.pick(&[None, Some(1), Some(1), Some(2)])}),
            "restore-snapshot" => {
                json!({"snapshot": snapshot, "to": format!("restored-{}", walk.log.len())})
            }
            _ => json!({"snapshot": snapshot}),
        };
        let mut request = json!({"action": action, "namespace": "default", "id": volume});
        merge(&mut request, &options);
        let plan = walk
            .csiwatch
            .api
            .send("POST", "/api/v1/plans", &request)?
            .json();
        Ok(Self {
            request,
            plan,
            before,
        })
    }

    fn apply(&self, walk: &mut Walk) -> Result<Value> {
        walk.note(&self.request);
        let run = apply_plan(walk, &self.plan, CANCEL_AFTER)?;
        let after = Storage::read(&walk.lab, text(&self.request["id"]))?;
        self.ensure_volume_is_intact(walk, &after)?;
        self.ensure_only_its_own_went(walk, &after)?;
        if run["state"] == "succeeded" {
            self.ensure_it_happened(&walk.lab, &after)?;
        }
        Ok(run)
    }

    fn ensure_volume_is_intact(&self, walk: &mut Walk, after: &Storage) -> Result<()> {
        let before = &self.before;
        for field in SPEC {
            let (was, is) = (&before.volume[field], &after.volume[field]);
            ensure!(was == is, "its {field} changed from {was} to {is}");
        }
        let grows = self.request["action"] == "grow-volume";
        // Nobody can read secrets back, and the walk gives none.
        let asked = pluck(&self.plan["acknowledgements"], "code");
        ensure!(
            !grows || asked.contains(&"no-secrets"),
            "it erased any secrets, unasked"
        );
        for task in walk.hosts.tasks.clone() {
            if grows && task.runs && before.has_claim(task.id()) {
                ensure!(
                    after.has_claim(task.id()),
                    "it erased the claim of {}",
                    task.describe()
                );
                walk.count("claims that outlasted a grow");
            }
        }
        Ok(())
    }

    fn ensure_only_its_own_went(&self, walk: &mut Walk, after: &Storage) -> Result<()> {
        let before = &self.before;
        let keep = self.request["keep"].as_u64();
        if keep.is_some() {
            let taken = after.snapshots_not_in(before);
            walk.rotating_snapshots
                .extend(taken.iter().map(|it| it.id.clone()));
        }
        let is_rotating =
            |it: &&Snapshot| it.disk == before.disk() && walk.rotating_snapshots.contains(&it.id);
        let left = after.snapshots.iter().filter(is_rotating).count() as u64;
        let gone = before.snapshots_not_in(after);
        for snapshot in &gone {
            let was_named = self.request["action"] == "delete-snapshot"
                && self.request["snapshot"] == *snapshot.id;
            let was_surplus = is_rotating(snapshot) && keep.is_some_and(|keep| left >= keep);
            // A former volume has no disk in Nomad, and its snapshots can still be deleted.
            let is_of_target = snapshot.disk == before.disk() || before.volume.is_null();
            ensure!(
                (was_named && is_of_target) || was_surplus,
                "it removed {snapshot:?}"
            );
        }
        if keep.is_some() && !gone.is_empty() {
            walk.count("snapshots that replaced an older one");
        }
        Ok(())
    }

    fn ensure_it_happened(&self, lab: &Cluster, after: &Storage) -> Result<()> {
        let before = &self.before;
        let has_happened = match text(&self.request["action"]) {
            "grow-volume" => {
                after.size() > before.size() && after.volume["Capacity"] == after.size()
            }
            "snapshot-volume" => {
                let taken = after.snapshots_not_in(before);
                taken.len() == 1 && taken[0].disk == before.disk()
            }
            "restore-snapshot" => {
                let restored = Storage::read(lab, text(&self.request["to"]))?;
                restored.size() > 0 && before.disks.iter().all(|(id, _)| id != restored.disk())
            }
            _ => before.snapshots_not_in(after).len() == 1,
        };
        ensure!(
            has_happened,
            "it says that it succeeded, and the provider disagrees"
        );
        Ok(())
    }
}
