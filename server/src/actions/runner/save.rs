//! Saves a volume's spec and holders before it is deregistered.

use domain::Ref;
use domain::plans::SavedVolume;
use jiff::Timestamp;

use super::{Halt, Runner, unreadable};
use crate::nomad::{detail_path, wire};

impl Runner {
    /// The facts hold a masked spec, so this reads the whole one.
    pub(super) async fn save(&self, volume: &Ref) -> Result<(), Halt> {
        let read = self
            .watcher
            .nomad
            .detail::<wire::Volume>(&detail_path(volume))
            .await
            .map_err(|error| Halt::Objection(unreadable(&error)))?;
        let checked = self.checked.facts.volumes.get(&volume.key());
        let unchanged = |read: &wire::Volume| {
            checked.is_some_and(|it| it.spec == read.spec().masked() && it.claims == Some(read.claims()))
        };
        let read = read
            .filter(unchanged)
            .ok_or(Halt::Objection("The volume or its claims changed a moment ago, so nothing was sent.".into()))?;
        let holders = self
            .checked
            .volumes
            .get(volume)
            .into_iter()
            .flat_map(|it| &it.claims)
            .map(|claim| claim.holder())
            .collect();
        Ok(self.store.save_volume(&SavedVolume {
            spec: read.spec(),
            holders,
            saved_at: Timestamp::now(),
            region: self.run.region.clone(),
            create_index: checked.map_or(0, |it| it.create_index),
            outdated: false,
        })?)
    }
}
