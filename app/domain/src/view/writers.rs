//! The writers in doubt, also those whose volume, job and node Nomad has forgotten.

use super::doubt::Doubt;
use super::figures;
use super::seen::View;
use crate::facts::VolumeSpec;
use crate::names::{Name, Ref};
use crate::state::{Disk, DiskUser};

impl View {
    /// It leaves out the few seconds that pass in any stop before the exit is reported.
    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        let all = self
            .whole
            .unsettled_disks()
            .flat_map(|disk| disk.doubts().map(move |writer| (disk, writer)));
        all.filter(|(_, writer)| !writer.may_be_leaving)
            .filter_map(|(disk, writer)| self.doubt(disk, writer))
    }

    /// Those of the disk that a volume had which has left Nomad.
    pub fn writers_of(&self, spec: &VolumeSpec) -> Vec<DiskUser> {
        let writers = self
            .whole
            .disks_of(spec)
            .into_iter()
            .flat_map(|disk| &disk.writers);
        writers.map(|writer| self.shown_writer(writer)).collect()
    }

    fn shown_writer(&self, writer: &DiskUser) -> DiskUser {
        let mut shown = self.cutter.disk_user(writer);
        figures::add_writes(&self.host_writes, &mut shown);
        shown
    }

    fn doubt(&self, disk: &Disk, writer: &DiskUser) -> Option<Doubt> {
        let writer = self.shown_writer(writer);
        let known = |name: &str| {
            if disk.name.is_unknown() {
                Name::default()
            } else {
                name.into()
            }
        };
        let id = [writer.vouchee(), Some(writer.volume.as_ref()?)]
            .map(|it| it.map(Ref::stored_key).unwrap_or_default());
        Some(Doubt {
            id: id.join(" "),
            plugin: known(disk.name.plugin.as_str()),
            external_id: known(&disk.name.id),
            single_writer: disk.one_writer,
            registered: !disk.volumes.is_empty(),
            writer,
        })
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
