use std::collections::BTreeSet;

use crate::{Kind, Ref};

/// What a viewer's token could read from Nomad.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Access {
    #[default]
    Everything,
    Only(Rights),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rights {
    pub plugins: bool,
    pub nodes: bool,
    /// The namespaces whose jobs and allocations it reads.
    pub jobs: BTreeSet<String>,
    pub volumes: BTreeSet<String>,
}

impl Access {
    pub fn nothing() -> Self {
        Self::Only(Rights::default())
    }

    pub fn reads(&self, object: &Ref) -> bool {
        let Self::Only(rights) = self else { return true };
        let within =
            |namespaces: &BTreeSet<String>| object.namespace.as_deref().is_some_and(|own| namespaces.contains(own));
        match object.kind {
            Kind::Plugin => rights.plugins,
            Kind::Node => rights.nodes,
            Kind::Job | Kind::Allocation => within(&rights.jobs),
            Kind::Volume => within(&rights.volumes),
        }
    }

    pub(super) fn reads_any_storage(&self) -> bool {
        !matches!(self, Self::Only(rights) if !rights.plugins && rights.volumes.is_empty())
    }

    pub(super) fn knows_namespace(&self, name: &str) -> bool {
        let Self::Only(rights) = self else { return true };
        rights.jobs.contains(name) || rights.volumes.contains(name)
    }
}
