//! A writer in doubt, as a row of a list.

use serde::Serialize;
use utoipa::ToSchema;

use crate::names::{Name, Ref};
use crate::state::{Disk, DiskUser};
use crate::table::Identified;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Doubt {
    #[serde(flatten)]
    pub writer: DiskUser,
    /// Empty, like the external ID, where csiwatch never saw the volume.
    #[schema(value_type = String)]
    pub plugin: Name,
    #[schema(value_type = String)]
    pub external_id: Name,
    pub single_writer: bool,
    /// A volume in Nomad names the disk.
    pub registered: bool,
    #[serde(skip)]
    id: String,
}

impl Doubt {
    /// `writer` must be redacted. It then has no volume if the viewer may not read that volume,
    /// and the result is `None`.
    pub(super) fn new(disk: &Disk, writer: DiskUser) -> Option<Self> {
        let volume_key = writer.volume.as_ref()?.stored_key();
        let writer_key = writer
            .vouch_target()
            .map(Ref::stored_key)
            .unwrap_or_default();
        let (plugin, external_id) = if disk.name.is_unknown() {
            (Name::default(), Name::default())
        } else {
            (disk.name.plugin.as_str().into(), Name::from(&*disk.name.id))
        };
        Some(Self {
            id: format!("{writer_key} {volume_key}"),
            plugin,
            external_id,
            single_writer: disk.one_writer,
            registered: !disk.volumes.is_empty(),
            writer,
        })
    }

    /// Whether a finding reports this writer. One does only if the disk allows a single writer and
    /// still has a volume in Nomad.
    pub fn is_a_finding(&self) -> bool {
        self.single_writer && self.registered
    }
}

impl Identified for Doubt {
    type Id = String;

    fn id(&self) -> &String {
        &self.id
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_doubt_is_listed_when_all_else_is_gone() {
        let outline = |s: &Scene, access| {
            let view = s.view(&access);
            joined(view.doubts().map(|it| {
                format!(
                    "{} {} {}",
                    it.writer.describe(),
                    it.external_id,
                    it.is_a_finding()
                )
            }))
        };
        let gone = |s: &mut Scene| {
            _ = s
                .collect("a2")
                .purge("db")
                .deregister("db")
                .facts
                .nodes
                .remove(&"n0".into())
        };
        cases!(s = Scene::with_lost_writer(), outline(&s, Access::Everything);
            "in doubt": () => "allocation a2 of db on n0 ext-db true",
            "all else is gone": s.with(gone) => "allocation a2 of db on n0 ext-db false",
            "vouched for": s.with(gone).vouch("a2", 5) => "",
        );
        assert_eq!(outline(&Scene::with_lost_writer(), Access::nothing()), "");
    }
}
