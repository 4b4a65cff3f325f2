//! Saves a volume's spec and holders before it is deregistered.

use domain::plans::{DiskFate, SavedVolume};
use domain::{Ref, Report};

use super::cluster::Cluster;
use super::halt::{Halt, unreadable};
use super::journal::Journal;
use crate::clock;
use crate::nomad::wire;

/// `checked` is what the plan was last checked against. It holds a masked spec, so this reads the whole one.
pub async fn save(
    cluster: &impl Cluster,
    journal: &Journal,
    checked: &Report,
    volume: &Ref,
) -> Result<(), Halt> {
    let read = cluster
        .read_volume(volume)
        .await
        .map_err(|error| Halt::Objection(unreadable(&error)))?;
    let known = checked.facts.volumes.get(&volume.key());
    let unchanged = |read: &wire::Volume| {
        known.is_some_and(|it| it.spec == read.spec().masked() && it.claims == Some(read.claims()))
    };
    let changed = "The volume or its claims changed a moment ago, so nothing was sent.";
    let saved = SavedVolume {
        disk: DiskFate::Kept,
        last_holder: SavedVolume::last_holders(&checked.facts)
            .remove(&volume.key())
            .unwrap_or_default(),
        spec: read
            .filter(unchanged)
            .ok_or(Halt::Objection(changed.into()))?
            .spec(),
        holders: checked
            .volumes
            .get(volume)
            .into_iter()
            .flat_map(|it| &it.claims)
            .map(|it| it.holder())
            .collect(),
        saved_at: clock::now(),
        region: journal.run.region.clone(),
        create_index: known.map_or(0, |it| it.create_index),
        outdated: false,
        unannounced: false,
        incomplete: false,
    };
    Ok(journal
        .store
        .with(move |folder| folder.save_volume(&saved))
        .await?)
}
