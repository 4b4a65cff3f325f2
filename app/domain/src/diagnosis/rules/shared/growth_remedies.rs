//! How to grow a volume, and how to finish a grow that went only half of the way.

use crate::action::Action;
use crate::diagnosis::context::Context;
use crate::diagnosis::remedy::Remedy;
use crate::facts::{Feature, Support, version_text};
use crate::state::VolumeReport;
use crate::text::{Sentence, bytes};

pub fn grow(context: &Context, volume: &VolumeReport) -> Remedy {
    let Some(why_not) = why_nomad_cannot_grow(context, volume) else {
        return Remedy::action("Grow it.", Action::GrowVolume, &volume.this);
    };
    let disk = Sentence::detail_of(&volume.this, &volume.spec().external_id);
    let text = "{}. Grow disk {} at your storage provider, then its file system on the node, with resize2fs or xfs_growfs.";
    Remedy::advice(say!(text, why_not, disk))
}

/// For a disk that is larger than its file system, or than Nomad says.
pub fn finish_growing(context: &Context, volume: &VolumeReport) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    if volume.claims.is_empty() {
        let text = "Start its job first, because a file system grows only while it is mounted. Some drivers grow it as they mount it.";
        remedies.push(Remedy::advice(text));
    }
    if why_nomad_cannot_grow(context, volume).is_none() {
        let text = match volume.size_at_provider() {
            Some(size) if volume.is_larger_at_provider() => {
                say!(
                    "Grow it to the {} that its disk has. Nomad then records that size, and has the file system grown.",
                    bytes(size)
                )
            }
            _ => say!(
                "Grow it a little more while it is mounted. Nomad has a file system grown only when the size changes."
            ),
        };
        remedies.push(Remedy::action(text, Action::GrowVolume, &volume.this));
    }
    let nodes = volume.claims.iter().filter_map(|claim| claim.node.as_ref());
    let node = nodes
        .map(Sentence::from)
        .next()
        .unwrap_or("its node".into());
    let text = "To grow the file system by hand, run resize2fs DEVICE for ext4, or xfs_growfs MOUNT_POINT for XFS, on {}.";
    remedies.push(Remedy::advice(say!(text, node)));
    remedies
}

/// `None` also while that is unknown, because the action's plan then says what stands in its way.
fn why_nomad_cannot_grow(context: &Context, volume: &VolumeReport) -> Option<Sentence> {
    match context
        .index
        .facts
        .support(&volume.spec().plugin, Feature::GrowDisks)
    {
        Support::PluginLacks => Some(say!("Plugin {} cannot grow a volume", &volume.plugin)),
        Support::NomadTooOld(release) => Some(say!(
            "Before {} Nomad cannot grow a volume",
            version_text(&release)
        )),
        _ => None,
    }
}
