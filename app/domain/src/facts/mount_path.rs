//! What the path of a mount says, as Nomad's client lays it out.

use serde::{Deserialize, Serialize};

use crate::names::{AllocationId, Key, Name, PluginId};

/// `…/csi/ROLE/PLUGIN/per-alloc/ALLOCATION/VOLUME/USAGE`, or `…/csi/ROLE/PLUGIN/staging/[NAMESPACE/]VOLUME/USAGE`.
/// A driver may mount anywhere below either, as Ceph RBD does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MountPath {
    pub plugin: PluginId,
    /// `None` for the staging mount, from which the allocations' mounts are made.
    pub allocation: Option<AllocationId>,
    /// Since Nomad 1.8 a staging mount's starts with its namespace. An ID can have a slash too, so only Nomad can tell.
    pub volume: Name,
    pub is_for_writing: bool,
    pub is_block_device: bool,
}

impl MountPath {
    pub fn parse(path: &str) -> Option<Self> {
        let (start, usage) = split_at_usage(path)?;
        let (access, attachment) = usage.split_once('-')?;
        let (_, below) = earliest(start, ["/csi/node/", "/csi/monolith/"])?;
        let (plugin, rest) = earliest(below, ["/per-alloc/", "/staging/"])?;
        let (allocation, volume) = match below[plugin.len()..].starts_with("/staging/") {
            true => (None, rest),
            false => rest
                .split_once('/')
                .map(|(allocation, volume)| (Some(allocation.into()), volume))?,
        };
        Some(Self {
            plugin: plugin.into(),
            volume: volume.into(),
            is_for_writing: access == "rw",
            is_block_device: attachment.starts_with("block-device"),
            allocation,
        })
    }

    /// Whether it is laid out as such a path is. A plugin sees Nomad's folders below a name of its own.
    pub fn is_like(path: &str) -> bool {
        split_at_usage(path)
            .is_some_and(|(start, _)| earliest(start, ["/per-alloc/", "/staging/"]).is_some())
    }

    /// The client's state folder, as this path spells it.
    pub fn state_folder(path: &str) -> Option<&str> {
        earliest(path, ["/csi/node/", "/csi/monolith/"]).map(|(folder, _)| folder)
    }

    /// The part that Nomad chose, without what a driver has added below it.
    pub fn nomads_part(path: &str) -> Option<&str> {
        split_at_usage(path).map(|(start, usage)| &path[..start.len() + 1 + usage.len()])
    }

    /// The volume, if the path has a namespace.
    pub fn key(&self) -> Option<Key> {
        self.volume
            .to_string()
            .try_into()
            .ok()
            .filter(|_| self.allocation.is_none())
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

/// What stands before and after the first of these marks. Any later one is part of a name.
fn earliest<'a>(text: &'a str, marks: [&str; 2]) -> Option<(&'a str, &'a str)> {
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
