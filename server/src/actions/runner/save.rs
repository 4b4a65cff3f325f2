//! Saves a volume's spec and holders before it is deregistered.

use domain::plans::{DiskFate, SavedVolume};
use domain::{Ref, Report};

use super::audit_entry::AuditEntry;
use super::cluster::Cluster;
use super::step_error::StepError;
use super::whole_spec::read_unchanged;
use crate::clock;
use crate::store;

/// `checked` is the report that the plan was last checked against. Its specs are masked, so this
/// reads the volume again, and objects if the volume has changed in between.
pub async fn save(
    cluster: &impl Cluster,
    entry: &AuditEntry,
    checked: &Report,
    volume: &Ref,
) -> Result<(), StepError> {
    let (spec, known) = read_unchanged(cluster, checked, volume).await?;
    let key = volume.key();
    let holders = match checked.volumes.get(volume) {
        Some(volume) => volume.claims.iter().map(|claim| claim.holder()).collect(),
        None => Vec::new(),
    };
    let saved = SavedVolume {
        spec,
        holders,
        saved_at: clock::now(),
        region: entry.run.region.clone(),
        create_index: known.create_index,
        outdated: false,
        unannounced: false,
        incomplete: false,
        disk: DiskFate::Kept,
        last_holder: SavedVolume::last_holders(&checked.facts)
            .remove(&key)
            .unwrap_or_default(),
    };
    entry
        .store
        .with(move |folder| store::volumes::save_volume(folder, &saved))
        .await?;
    Ok(())
}
