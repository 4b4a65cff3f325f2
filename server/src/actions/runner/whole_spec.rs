//! Reads a volume's spec without masks, just before a call that needs all of it.

use domain::facts::{Volume, VolumeSpec};
use domain::plans::Call;
use domain::{Ref, Report};

use super::cluster::Cluster;
use super::step_error::{StepError, unreadable};

/// `checked` is the report that the plan was last checked against. This objects if the volume has
/// changed since, and otherwise also returns what `checked` has of it.
pub async fn read_unchanged<'a>(
    cluster: &impl Cluster,
    checked: &'a Report,
    volume: &Ref,
) -> Result<(VolumeSpec, &'a Volume), StepError> {
    let read = cluster
        .read_volume(volume)
        .await
        .map_err(|error| StepError::Objection(unreadable(&error)))?;
    match (read, checked.facts.volumes.get(&volume.key())) {
        (Some(read), Some(known))
            if known.spec == read.spec().masked() && known.claims == Some(read.claims()) =>
        {
            Ok((read.spec(), known))
        }
        _ => {
            let why = "The volume or its claims changed a moment ago, so nothing was sent.";
            Err(StepError::Objection(why.into()))
        }
    }
}

/// Puts the real values in place of the masks, in a call that would otherwise store the masks.
pub async fn unmask(
    cluster: &impl Cluster,
    checked: &Report,
    call: &mut Call,
) -> Result<(), StepError> {
    if let Some(spec) = call.masked_spec() {
        let (whole, _) = read_unchanged(cluster, checked, &Ref::volume(&spec.key)).await?;
        spec.parameters = whole.parameters;
        spec.context = whole.context;
    }
    Ok(())
}
