//! Typed IDs, and the references by which reports name objects.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize, Serializer};
use strum::{Display, EnumIter};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

/// A short string that is cloned without allocating, because a report repeats it many times.
pub type Name = smol_str::SmolStr;

/// Orders names as people count: `node-2` comes before `node-10`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Natural<'a>(pub &'a str);

impl PartialOrd for Natural<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Natural<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        alphanumeric_sort::compare_str(self.0, other.0)
    }
}

macro_rules! id_type {
    ($name:ident, $kind:ident) => {
        #[derive(
            Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        #[serde(transparent)]
        pub struct $name(Name);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.into())
            }
        }

        impl From<&Self> for $name {
            fn from(id: &Self) -> Self {
                id.clone()
            }
        }

        impl From<&Ref> for $name {
            fn from(object: &Ref) -> Self {
                debug_assert_eq!(object.kind, Kind::$kind);
                Self(object.id.clone())
            }
        }

        impl PartialEq<$name> for Ref {
            fn eq(&self, id: &$name) -> bool {
                self.kind == Kind::$kind && self.id == id.0
            }
        }
    };
}

id_type!(AllocationId, Allocation);
id_type!(NodeId, Node);
id_type!(PluginId, Plugin);

/// A job's or volume's identity. The same ID in two namespaces is two objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key {
    pub namespace: Name,
    pub id: Name,
}

impl Key {
    /// Stands in for the namespace in the [`Ref::disk_key`] of a host volume. Nomad allows no colon
    /// in a real one.
    pub const HOST_VOLUMES: &str = ":host";

    pub fn new(namespace: impl AsRef<str>, id: impl AsRef<str>) -> Self {
        Self {
            namespace: Name::new(namespace),
            id: Name::new(id),
        }
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        format!("{}/{}", key.namespace, key.id)
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    /// Nomad allows a slash in an ID but not in a namespace.
    fn try_from(text: String) -> Result<Self, String> {
        text.split_once('/')
            .map(|(namespace, id)| Self::new(namespace, id))
            .ok_or(format!("{text:?} is not NAMESPACE/ID"))
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumIter,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Plugin,
    /// A CSI volume.
    Volume,
    HostVolume,
    Job,
    Allocation,
    Node,
}

impl Kind {
    /// The kind as a sentence names it.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Plugin => "plugin",
            Self::Volume => "volume",
            Self::HostVolume => "host volume",
            Self::Job => "job",
            Self::Allocation => "allocation",
            Self::Node => "node",
        }
    }
}

/// A [`Named`] behind a pointer, because a report names each object dozens of times.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Named")]
pub struct Ref(Arc<Named>);

/// Points at an object, which may no longer exist.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Named {
    pub kind: Kind,
    #[schema(value_type = Option<String>)]
    pub namespace: Option<Name>,
    #[schema(value_type = String)]
    pub id: Name,
    /// What an operator calls it. Not part of its identity.
    #[schema(value_type = String)]
    pub name: Name,
}

impl Ref {
    /// An allocation or a node is named by the first eight characters of its ID, as in Nomad.
    pub fn new(kind: Kind, namespace: Option<&str>, id: impl Into<Name>) -> Self {
        let id: Name = id.into();
        let name = match (kind, id.get(..8)) {
            (Kind::Allocation | Kind::Node, Some(short)) => Name::new(short),
            _ => id.clone(),
        };
        Self::named(kind, namespace.map(Name::new), id, name)
    }

    fn named(kind: Kind, namespace: Option<Name>, id: Name, name: Name) -> Self {
        Self(Arc::new(Named {
            kind,
            namespace,
            id,
            name,
        }))
    }

    pub fn plugin(id: impl Into<PluginId>) -> Self {
        Self::new(Kind::Plugin, None, id.into().0)
    }

    pub fn volume(key: &Key) -> Self {
        Self::keyed(Kind::Volume, key)
    }

    pub fn job(key: &Key) -> Self {
        Self::keyed(Kind::Job, key)
    }

    fn keyed(kind: Kind, key: &Key) -> Self {
        Self::named(
            kind,
            Some(key.namespace.clone()),
            key.id.clone(),
            key.id.clone(),
        )
    }

    pub fn allocation(namespace: &str, id: impl Into<AllocationId>) -> Self {
        Self::new(Kind::Allocation, Some(namespace), id.into().0)
    }

    pub fn node(id: impl Into<NodeId>, name: impl Into<Name>) -> Self {
        match (id.into().0, name.into()) {
            (id, name) if name.is_empty() => Self::new(Kind::Node, None, id),
            (id, name) => Self::named(Kind::Node, None, id, name),
        }
    }

    /// Nomad gives a static host volume no ID, so its node's ID and its name stand in for one.
    pub fn static_volume(node: &NodeId, name: &Name) -> Self {
        let id = smol_str::format_smolstr!("{node}:{name}");
        Self::named(Kind::HostVolume, None, id, name.clone())
    }

    /// `namespace` is `None` when only the volume's node has told of it.
    pub fn dynamic_volume(id: &Name, name: &Name, namespace: Option<&Name>) -> Self {
        Self::named(
            Kind::HostVolume,
            namespace.cloned(),
            id.clone(),
            name.clone(),
        )
    }

    /// The key under which the measurements of a volume of either kind are kept.
    pub fn disk_key(&self) -> Key {
        match self.kind {
            Kind::HostVolume => Key::new(Key::HOST_VOLUMES, &self.id),
            _ => self.key(),
        }
    }

    pub fn key(&self) -> Key {
        Key {
            namespace: self.namespace.clone().unwrap_or_default(),
            id: self.id.clone(),
        }
    }

    /// The namespace, where it is needed to tell this object from another of the same ID.
    pub fn scope(&self) -> Option<&str> {
        match self.kind {
            Kind::Volume | Kind::Job => self.namespace.as_deref(),
            Kind::Plugin | Kind::HostVolume | Kind::Allocation | Kind::Node => None,
        }
    }

    /// The key by which the history, the audit log and mutes know the object. Databases hold these
    /// keys, so their form must never change.
    pub fn stored_key(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let id = utf8_percent_encode(&self.id, ESCAPED);
        match self.scope() {
            Some(namespace) => format!(
                "/{}s/{}/{id}",
                self.kind,
                utf8_percent_encode(namespace, ESCAPED)
            ),
            None => format!("/{}s/{id}", self.kind),
        }
    }

    /// The objects without repeats, sorted by name. A `Ref`'s own order is by ID, which for a node
    /// is random.
    pub fn by_name<'a>(objects: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut all: Vec<_> = objects.into_iter().collect();
        all.sort_by_key(|object| (Natural(&object.name), *object));
        all.dedup();
        all
    }

    /// The objects without repeats, sorted by ID.
    pub(crate) fn distinct(objects: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut all: Vec<_> = objects.into_iter().collect();
        all.sort_unstable();
        all.dedup();
        all.shrink_to_fit();
        all
    }

    fn identity(&self) -> (Kind, Option<&str>, &str) {
        (self.kind, self.scope(), &self.id)
    }
}

impl From<Named> for Ref {
    fn from(named: Named) -> Self {
        Self(Arc::new(named))
    }
}

impl Deref for Ref {
    type Target = Named;

    fn deref(&self) -> &Named {
        &self.0
    }
}

impl PartialSchema for Ref {
    fn schema() -> RefOr<Schema> {
        Named::schema()
    }
}

impl ToSchema for Ref {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        Named::schemas(schemas);
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.scope() {
            Some(namespace) if namespace != "default" => write!(f, "{namespace}/{}", self.name),
            _ => f.write_str(&self.name),
        }
    }
}

impl PartialEq for Ref {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.identity() == other.identity()
    }
}

impl Eq for Ref {}

impl Hash for Ref {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl PartialOrd for Ref {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Ref {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

pub(crate) fn id_only<S: Serializer>(object: &Ref, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&object.id)
}

pub(crate) fn id_if_any<S: Serializer>(
    object: &Option<Ref>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    object.as_ref().map(|it| &it.id).serialize(serializer)
}

#[derive(Serialize, ToSchema)]
pub struct NodeFields<'a> {
    node: Option<&'a str>,
    node_name: Option<&'a str>,
}

pub(crate) fn node_fields<S: Serializer>(
    node: &Option<Ref>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let node = node.as_ref();
    NodeFields {
        node: node.map(|it| &*it.id),
        node_name: node.map(|it| &*it.name),
    }
    .serialize(serializer)
}

/// The start of the ID of the volume, job and plugin with which a detach wakes Nomad's reaper.
pub(crate) const PLACEHOLDER_PREFIX: &str = "csiwatch-wake-";

pub(crate) fn is_placeholder_id(id: &str) -> bool {
    id.starts_with(PLACEHOLDER_PREFIX)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_stored_key_is_what_released_databases_hold() {
        let keys = [
            Ref::volume(&Key::new("a b", "db[0]/x_y-z.1")),
            alloc("a1"),
            Ref::plugin("disk"),
            node("n0"),
        ]
        .map(|it| it.stored_key());
        assert_eq!(
            keys,
            [
                "/volumes/a%20b/db%5B0%5D%2Fx_y-z.1",
                "/allocations/a1",
                "/plugins/disk",
                "/nodes/n0"
            ]
        );
    }

    #[test]
    fn a_ref_that_was_stored_finds_its_object_again() {
        let stored = r#"{"kind":"volume","namespace":"default","id":"db","name":"db"}"#;
        assert_eq!(serde_json::to_string(&volume("db")).unwrap(), stored);
        let read: Ref = serde_json::from_str(stored).unwrap();
        assert!(Scene::usual().report().volumes.get(&read).is_some());
    }

    #[test]
    fn an_id_names_only_an_object_of_its_kind() {
        let id = NodeId::from("0123456789");
        assert!(Ref::node(&id, "app") == id && Ref::plugin("0123456789") != id && node("n0") != id);
        assert_eq!(
            [
                Ref::node(&id, "").to_string(),
                Ref::plugin("0123456789").to_string(),
                id.to_string()
            ],
            ["01234567", "0123456789", "0123456789"]
        );
        assert_eq!(
            joined(Ref::by_name([
                &Ref::node("1", "b"),
                &Ref::node("2", "a"),
                &Ref::node("1", "b")
            ])),
            "a, b"
        );
    }
}
