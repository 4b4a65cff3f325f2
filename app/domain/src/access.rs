//! What a viewer's Nomad token may read and write, and how to name a right that it lacks.

use std::collections::BTreeSet;

use strum::Display;

use crate::action::Action;
use crate::names::{Kind, Name, Ref};
use crate::text::Sentence;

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
    /// The namespaces in which the token may read jobs and allocations.
    pub jobs: BTreeSet<String>,
    /// The namespaces in which the token may read volumes.
    pub volumes: BTreeSet<String>,
    /// The namespaces in which the token may read dynamic host volumes and sticky claims.
    pub host_volumes: BTreeSet<String>,
    /// The namespaces in which the token may read the logs of tasks.
    pub logs: BTreeSet<String>,
    /// The token may read the logs of Nomad's own agents.
    pub agent: bool,
}

/// A right that Nomad demands of a token before it accepts an action's calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display)]
pub enum WriteRight {
    #[strum(to_string = "submit-job in namespace {0}")]
    Jobs(Name),
    #[strum(to_string = "csi-write-volume in namespace {0}")]
    Volumes(Name),
    #[strum(to_string = "host-volume-delete in namespace {0}")]
    StickyClaims(Name),
    #[strum(to_string = "the node policy write")]
    Nodes,
}

impl WriteRight {
    /// A mute silences alerts for everyone, so reading the finding is not enough.
    pub fn to_mute(subject: &Ref) -> Self {
        Self::Volumes(subject.namespace.clone().unwrap_or("default".into()))
    }

    /// Nobody can know beforehand whose findings work on a node or a plugin will mute, so that takes
    /// the right to drain a node.
    pub fn to_plan_work(subject: &Ref) -> Self {
        Self::to_take(Action::DrainNode, subject)
    }

    /// The right to take an action. Nomad cannot be asked about `alloc-lifecycle` without stopping
    /// something, so an allocation needs the same right as its job.
    pub fn to_take(action: Action, target: &Ref) -> Self {
        let namespace = target.key().namespace;
        match target.kind {
            _ if action == Action::ReleaseStickyClaim => Self::StickyClaims(namespace),
            Kind::Job | Kind::Allocation => Self::Jobs(namespace),
            Kind::Volume => Self::Volumes(namespace),
            Kind::Node | Kind::Plugin | Kind::HostVolume => Self::Nodes,
        }
    }
}

impl Access {
    pub fn nothing() -> Self {
        Self::Only(Rights::default())
    }

    pub fn reads(&self, object: &Ref) -> bool {
        let Self::Only(rights) = self else {
            return true;
        };
        let within = |namespaces: &BTreeSet<String>| {
            object
                .namespace
                .as_deref()
                .is_some_and(|own| namespaces.contains(own))
        };
        match object.kind {
            Kind::Plugin => rights.plugins,
            Kind::Node => rights.nodes,
            Kind::Job | Kind::Allocation => within(&rights.jobs),
            Kind::Volume => within(&rights.volumes),
            // A host volume without a namespace is known only from its node's record.
            Kind::HostVolume if object.namespace.is_none() => rights.nodes,
            Kind::HostVolume => within(&rights.host_volumes),
        }
    }

    /// Names the right that would show the object. A namespace that the viewer does not already
    /// know is not named.
    pub fn right_to_read(&self, object: &Ref) -> String {
        let place = match object.namespace.as_deref() {
            Some(name) if self.knows_namespace(name) => format!(" in namespace {name}"),
            Some(_) => " in another namespace".into(),
            None => String::new(),
        };
        match object.kind {
            Kind::Plugin => "the plugin policy read".into(),
            Kind::Node => "the node policy read".into(),
            Kind::Job | Kind::Allocation => format!("read-job{place}"),
            Kind::Volume => format!("csi-read-volume{place}"),
            Kind::HostVolume if object.namespace.is_none() => "the node policy read".into(),
            Kind::HostVolume => format!("host-volume-read{place}"),
        }
    }

    /// Names the right that the token needs to see any object of that kind, or `None` if it has it.
    pub fn right_to_list(&self, kind: Kind) -> Option<String> {
        let Self::Only(rights) = self else {
            return None;
        };
        let reads_any = match kind {
            Kind::Plugin => rights.plugins,
            Kind::Node => rights.nodes,
            Kind::Job | Kind::Allocation => !rights.jobs.is_empty(),
            Kind::Volume => !rights.volumes.is_empty(),
            Kind::HostVolume if rights.nodes || !rights.host_volumes.is_empty() => true,
            Kind::HostVolume => {
                return Some("the node policy read, or host-volume-read in a namespace".into());
            }
        };
        if reads_any {
            return None;
        }
        Some(self.right_to_read(&Ref::new(kind, None, "")))
    }

    /// Names the rights that would show the hidden ones among these objects, as one phrase. `None`
    /// if none of them is hidden.
    pub(crate) fn rights_to_read<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a Ref>,
    ) -> Option<String> {
        let hidden = objects.into_iter().filter(|it| !self.reads(it));
        let kinds_and_namespaces: BTreeSet<_> = hidden
            .map(|it| (it.kind, it.namespace.as_deref()))
            .collect();
        let rights: BTreeSet<_> = kinds_and_namespaces
            .into_iter()
            .map(|(kind, namespace)| self.right_to_read(&Ref::new(kind, namespace, "")))
            .collect();
        if rights.is_empty() {
            return None;
        }
        Some(Sentence::all(rights).to_string())
    }

    /// Says who will be able to read a note or a reason about these objects. The phrase follows the
    /// word "for".
    pub fn readers_of<'a>(&self, objects: impl IntoIterator<Item = &'a Ref>) -> String {
        let rights: BTreeSet<_> = objects
            .into_iter()
            .map(|it| self.right_to_read(it))
            .collect();
        if rights.is_empty() {
            "all who can sign in".into()
        } else {
            format!("those whose token has {}", Sentence::all(rights))
        }
    }

    /// Names the right to ask for when Nomad has refused this one. Nomad honours `csi-write-volume`
    /// only for a token that may also read plugins, so that may be what is missing.
    pub fn right_to_ask_for(&self, refused: &WriteRight) -> String {
        match refused {
            WriteRight::Volumes(_) if self.right_to_list(Kind::Plugin).is_some() => {
                format!("the plugin policy read, without which Nomad does not honour {refused}")
            }
            _ => refused.to_string(),
        }
    }

    pub(crate) fn reads_logs_of(&self, allocation: &Ref) -> bool {
        let Self::Only(rights) = self else {
            return true;
        };
        self.reads(allocation) && rights.logs.contains(&*allocation.key().namespace)
    }

    pub(crate) fn reads_sticky_claims_of(&self, job: &Ref) -> bool {
        let Self::Only(rights) = self else {
            return true;
        };
        rights.host_volumes.contains(&*job.key().namespace)
    }

    pub(crate) fn reads_agents(&self) -> bool {
        match self {
            Self::Everything => true,
            Self::Only(rights) => rights.agent,
        }
    }

    pub fn reads_any_csi(&self) -> bool {
        match self {
            Self::Everything => true,
            Self::Only(rights) => rights.plugins || !rights.volumes.is_empty(),
        }
    }

    pub(crate) fn knows_namespace(&self, name: &str) -> bool {
        let Self::Only(rights) = self else {
            return true;
        };
        rights.jobs.contains(name)
            || rights.volumes.contains(name)
            || rights.host_volumes.contains(name)
    }
}
