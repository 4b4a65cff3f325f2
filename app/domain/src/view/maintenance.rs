//! The planned work that a viewer may see, and the objects for which they can plan some.

use super::report_view::View;
use crate::diagnosis::Finding;
use crate::memory::Maintenance;
use crate::names::{Kind, Ref};

impl View {
    /// The work that goes on or is still to come, with the first to start first.
    pub fn maintenance(&self) -> &[Maintenance] {
        &self.visible.maintenance
    }

    /// The findings that the work covers now.
    pub fn muted_by<'a>(&'a self, work: &'a Maintenance) -> impl Iterator<Item = &'a Finding> {
        self.findings.iter().filter(|finding| {
            let muted = finding.muted.as_deref();
            muted.is_some_and(|it| it.maintenance.as_ref() == Some(&work.id))
        })
    }

    /// The object that an operator means. A mistyped name is an error, because its mute would cover
    /// nothing.
    pub fn subject_of_work(&self, kind: Kind, namespace: &str, id: &str) -> Result<Ref, String> {
        let typed = match kind {
            Kind::Job | Kind::Allocation => {
                return Err(
                    "Maintenance is for a node, a plugin, a volume or a host volume.".into(),
                );
            }
            _ if id.is_empty() => return Err("The ID is empty.".into()),
            Kind::Node => return Ok(self.visible.node_by_name_or_id(id)?.this.clone()),
            Kind::Volume if namespace.is_empty() => Ref::new(kind, Some("default"), id),
            Kind::Volume => Ref::new(kind, Some(namespace), id),
            Kind::Plugin | Kind::HostVolume => Ref::new(kind, None, id),
        };
        match self.find(&typed) {
            Some((found, _)) => Ok(found.clone()),
            None => Err(format!(
                "There is no {} {id:?} that you may read.",
                kind.noun()
            )),
        }
    }
}
