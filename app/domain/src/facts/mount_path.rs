//! What the path of a mount says, as Nomad's client lays it out.

use serde::{Deserialize, Serialize};

use crate::names::{AllocationId, Key, Name, PluginId};

/// `…/csi/ROLE/PLUGIN/per-alloc/ALLOCATION/VOLUME/USAGE`, or
/// `…/csi/ROLE/PLUGIN/staging/[NAMESPACE/]VOLUME/USAGE`. A driver may mount anywhere below either,
/// as Ceph RBD does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MountPath {
    pub plugin: PluginId,
    /// `None` for the staging mount, from which the allocations' mounts are made.
    pub allocation: Option<AllocationId>,
    /// The volume's ID. Since Nomad 1.8, a staging path has `NAMESPACE/ID`. An ID can contain a
    /// slash too, so only Nomad's list of volumes can tell the two apart.
    pub volume: Name,
    pub is_for_writing: bool,
    pub is_block_device: bool,
}

impl MountPath {
    pub fn parse(path: &str) -> Option<Self> {
        let (start, usage) = split_at_usage(path)?;
        let (access, attachment) = usage.split_once('-')?;
        let (_, below) = split_at_first(start, ["/csi/node/", "/csi/monolith/"])?;
        let (plugin, rest) = split_at_first(below, ["/per-alloc/", "/staging/"])?;
        let (allocation, volume) = if below[plugin.len()..].starts_with("/staging/") {
            (None, rest)
        } else {
            let (allocation, volume) = rest.split_once('/')?;
            (Some(allocation.into()), volume)
        };
        Some(Self {
            plugin: plugin.into(),
            volume: volume.into(),
            is_for_writing: access == "rw",
            is_block_device: attachment.starts_with("block-device"),
            allocation,
        })
    }

    /// Whether the path is laid out like one of Nomad's, whatever folder it starts in. A plugin
    /// sees Nomad's folders below a name of its own.
    pub fn is_like(path: &str) -> bool {
        split_at_usage(path)
            .is_some_and(|(start, _)| split_at_first(start, ["/per-alloc/", "/staging/"]).is_some())
    }

    /// The client's state folder, as this path spells it.
    pub fn state_folder(path: &str) -> Option<&str> {
        split_at_first(path, ["/csi/node/", "/csi/monolith/"]).map(|(folder, _)| folder)
    }

    /// The part that Nomad chose, without what a driver has added below it.
    pub fn nomads_part(path: &str) -> Option<&str> {
        split_at_usage(path).map(|(start, usage)| &path[..start.len() + 1 + usage.len()])
    }

    /// The volume, if this is a staging path with a namespace.
    pub fn key(&self) -> Option<Key> {
        if self.allocation.is_some() {
            return None;
        }
        self.volume.to_string().try_into().ok()
    }

    pub fn may_be_of(&self, volume: &Key) -> bool {
        self.volume == volume.id || self.key().as_ref() == Some(volume)
    }
}

/// The last name in the path that says how the volume is used, and what stands before it.
fn split_at_usage(path: &str) -> Option<(&str, &str)> {
    const USAGES: [&str; 4] = [
        "rw-file-system-",
        "ro-file-system-",
        "rw-block-device-",
        "ro-block-device-",
    ];
    let mut rest = path;
    loop {
        let (start, name) = rest.rsplit_once('/')?;
        if USAGES.iter().any(|usage| name.starts_with(usage)) {
            return Some((start, name));
        }
        rest = start;
    }
}

/// Splits the text at whichever mark comes first. A later mark is part of a name.
fn split_at_first<'a>(text: &'a str, marks: [&str; 2]) -> Option<(&'a str, &'a str)> {
    marks
        .into_iter()
        .filter_map(|mark| text.split_once(mark))
        .min_by_key(|(before, _)| before.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::MountPath;
    use crate::testing::*;

    #[test]
    fn a_path_names_its_plugin_its_allocation_and_its_volume() {
        let outline = |path: &str| {
            MountPath::parse(&format!("/opt/nomad/client/{path}")).map_or("none".into(), |it| {
                let traits = [(it.is_for_writing, "writes"), (it.is_block_device, "block")];
                let traits = joined(
                    traits
                        .into_iter()
                        .filter_map(|(has, word)| has.then_some(word)),
                );
                format!(
                    "{} [{}] {} [{traits}]",
                    it.plugin,
                    joined(&it.allocation),
                    it.volume
                )
            })
        };
        for (path, expected) in [
            (
                "csi/node/ebs/per-alloc/a1/db/rw-file-system-single-node-writer",
                "ebs [a1] db [writes]",
            ),
            (
                "csi/monolith/ebs/staging/team/db/ro-block-device-single-node-reader-only",
                "ebs [] team/db [block]",
            ),
            (
                "csi/node/ebs/per-alloc/a1/my db/staging/x/rw-file-system-",
                "ebs [a1] my db/staging/x [writes]",
            ),
            (
                "csi/node/ebs/staging/a/csi/monolith/x/per-alloc/b/ro-file-system-x",
                "ebs [] a/csi/monolith/x/per-alloc/b []",
            ),
            (
                "csi/node/rbd/staging/team/db/rw-file-system-single-node-writer/0001-ceph",
                "rbd [] team/db [writes]",
            ),
            (
                "csi/node/rbd/per-alloc/a1/db/rw-block-device-single-node-writer/rw-x/y",
                "rbd [a1] db [writes, block]",
            ),
            (
                "csi/node/ebs/per-alloc/a1/rw-file-system-single-node-writer",
                "none",
            ),
            ("csi/node/ebs/per-alloc/a1/db/lost-found", "none"),
            (
                "csi/controller/ebs/staging/db/rw-file-system-single-node-writer",
                "none",
            ),
        ] {
            assert_eq!(outline(path), expected, "{path}");
        }
    }

    #[test]
    fn any_id_comes_back_whole_and_no_path_panics() {
        let piece = prop_oneof![
            "(/|/csi/node/|/csi/monolith/|/staging/|/per-alloc/|/rw-|/ro-file-system-x)",
            "\\PC{0,3}"
        ];
        let text =
            || proptest::collection::vec(piece.clone(), 1..8).prop_map(|pieces| pieces.concat());
        for_each(2_000, (text(), text()), |(id, noise)| {
            assert!(MountPath::parse(&noise).is_none() || MountPath::is_like(&noise));
            let mounted = MountPath::parse(&format!(
                "/d/csi/node/ebs/per-alloc/a1/{id}/rw-file-system-x"
            ))
            .unwrap();
            assert_eq!(
                (mounted.allocation, &*mounted.volume),
                (Some("a1".into()), &*id)
            );
            let staged = MountPath::parse(&format!(
                "/d/csi/node/ebs/staging/team/{id}/rw-file-system-x"
            ))
            .unwrap();
            assert!(
                staged.may_be_of(&Key::new("team", &id))
                    && !staged.may_be_of(&Key::new("other", &id))
            );
        });
    }
}
