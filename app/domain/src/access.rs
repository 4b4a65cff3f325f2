use std::collections::BTreeSet;

use strum::Display;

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
    /// The namespaces whose jobs and allocations it reads.
    pub jobs: BTreeSet<String>,
    pub volumes: BTreeSet<String>,
    pub logs: BTreeSet<String>,
    /// It reads the log of Nomad's own agents.
    pub agent: bool,
}

/// What Nomad asks of a token before it takes an action's calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display)]
pub enum WriteRight {
    #[strum(to_string = "submit-job in namespace {0}")]
    Jobs(Name),
    #[strum(to_string = "csi-write-volume in namespace {0}")]
    Volumes(Name),
    #[strum(to_string = "the node policy write")]
    Nodes,
}

impl WriteRight {
    /// A mute silences alerts for everyone, so reading the finding is not enough.
    pub fn to_mute(subject: &Ref) -> Self {
        Self::Volumes(subject.namespace.clone().unwrap_or("default".into()))
    }

    /// Nomad cannot be asked about `alloc-lifecycle` without stopping something, so an allocation goes with its job.
    pub fn over(target: &Ref) -> Self {
        match target.kind {
            Kind::Job | Kind::Allocation => Self::Jobs(target.key().namespace),
            Kind::Volume => Self::Volumes(target.key().namespace),
            Kind::Node | Kind::Plugin => Self::Nodes,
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
        }
    }

    /// The right that would show the object. It names no namespace that the viewer does not know.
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
        }
    }

    /// The right that it lacks to see any object of that kind.
    pub fn right_to_list(&self, kind: Kind) -> Option<String> {
        let Self::Only(rights) = self else {
            return None;
        };
        let reads_any = match kind {
            Kind::Plugin => rights.plugins,
            Kind::Node => rights.nodes,
            Kind::Job | Kind::Allocation => !rights.jobs.is_empty(),
            Kind::Volume => !rights.volumes.is_empty(),
        };
        (!reads_any).then(|| self.right_to_read(&Ref::new(kind, None, "")))
    }

    /// Those that would show what is hidden of these, as one phrase.
    pub(crate) fn rights_to_read<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a Ref>,
    ) -> Option<String> {
        let hidden = objects.into_iter().filter(|it| !self.reads(it));
        let places: BTreeSet<_> = hidden
            .map(|it| (it.kind, it.namespace.as_deref()))
            .collect();
        let rights: BTreeSet<_> = places
            .into_iter()
            .map(|(kind, namespace)| self.right_to_read(&Ref::new(kind, namespace, "")))
            .collect();
        (!rights.is_empty()).then(|| Sentence::all(rights).to_string())
    }

    /// Who will read what is typed about these objects. It completes "for …".
    pub fn readers_of<'a>(&self, objects: impl IntoIterator<Item = &'a Ref>) -> String {
        let rights: BTreeSet<_> = objects
            .into_iter()
            .map(|it| self.right_to_read(it))
            .collect();
        match rights.is_empty() {
            true => "all who can sign in".into(),
            false => format!("those whose token has {}", Sentence::all(rights)),
        }
    }

    /// What to name when Nomad refuses that right. It takes a volume only from a token that may read plugins too.
    pub fn lack_of(&self, refused: &WriteRight) -> String {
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

    pub(crate) fn reads_agents(&self) -> bool {
        !matches!(self, Self::Only(Rights { agent: false, .. }))
    }

    pub fn reads_any_storage(&self) -> bool {
        !matches!(self, Self::Only(rights) if !rights.plugins && rights.volumes.is_empty())
    }

    pub(crate) fn knows_namespace(&self, name: &str) -> bool {
        let Self::Only(rights) = self else {
            return true;
        };
        rights.jobs.contains(name) || rights.volumes.contains(name)
    }
}
