//! How objects are named and found.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize, Serializer};
use strum::{Display, EnumIter};
use utoipa::ToSchema;

/// An ID or a name. A report repeats each many times, so a copy must cost no allocation.
pub type Id = smol_str::SmolStr;

/// A job's or volume's identity. The same ID in two namespaces is two objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key {
    pub namespace: Id,
    pub id: Id,
}

impl Key {
    pub fn new(namespace: impl AsRef<str>, id: impl AsRef<str>) -> Self {
        Self { namespace: Id::new(namespace), id: Id::new(id) }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Plugin,
    Volume,
    Job,
    Allocation,
    Node,
}

/// Points at an object, which may no longer exist.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Ref {
    pub kind: Kind,
    #[schema(value_type = Option<String>)]
    pub namespace: Option<Id>,
    #[schema(value_type = String)]
    pub id: Id,
    /// What an operator calls it. Not part of its identity.
    #[schema(value_type = String)]
    pub name: Id,
}

impl Ref {
    pub fn new(kind: Kind, namespace: Option<&str>, id: impl Into<Id>) -> Self {
        let (id, is_uuid) = (id.into(), matches!(kind, Kind::Allocation | Kind::Node));
        let name = id.get(..8).filter(|_| is_uuid).map_or_else(|| id.clone(), Id::new);
        Self { kind, namespace: namespace.map(Id::new), id, name }
    }

    pub fn plugin(id: &str) -> Self {
        Self::new(Kind::Plugin, None, id)
    }

    pub fn volume(key: &Key) -> Self {
        Self::keyed(Kind::Volume, key)
    }

    pub fn job(key: &Key) -> Self {
        Self::keyed(Kind::Job, key)
    }

    fn keyed(kind: Kind, key: &Key) -> Self {
        Self { kind, namespace: Some(key.namespace.clone()), id: key.id.clone(), name: key.id.clone() }
    }

    pub fn allocation(namespace: &str, id: impl Into<Id>) -> Self {
        Self::new(Kind::Allocation, Some(namespace), id)
    }

    pub fn node(id: impl Into<Id>, name: impl Into<Id>) -> Self {
        let (unnamed, name) = (Self::new(Kind::Node, None, id), name.into());
        if name.is_empty() { unnamed } else { Self { name, ..unnamed } }
    }

    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone().unwrap_or_default(), id: self.id.clone() }
    }

    /// The namespace, where it is needed to tell this object from another of the same ID.
    pub fn scope(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| matches!(self.kind, Kind::Volume | Kind::Job))
    }

    /// The route of its page, and of its JSON below `/api/v1`.
    pub fn path(&self) -> String {
        let scope = self.scope().map(|namespace| format!("{}/", escape(namespace))).unwrap_or_default();
        format!("/{}s/{scope}{}", self.kind, escape(&self.id))
    }

    /// Each once, in the order of their names. Their own order is by ID, which for a node is random.
    pub fn by_name<'a>(objects: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut all: Vec<_> = objects.into_iter().collect();
        all.sort_by_key(|object| (&object.name, *object));
        all.dedup();
        all
    }

    fn identity(&self) -> (Kind, Option<&str>, &str) {
        (self.kind, self.scope(), &self.id)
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
        self.identity() == other.identity()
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

/// Makes any text one path segment or query value.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(crate) fn id_only<S: Serializer>(object: &Ref, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&object.id)
}

#[derive(Serialize, ToSchema)]
pub struct NodeFields<'a> {
    node: Option<&'a str>,
    node_name: Option<&'a str>,
}

pub(crate) fn node_fields<S: Serializer>(node: &Option<Ref>, serializer: S) -> Result<S::Ok, S::Error> {
    let node = node.as_ref();
    NodeFields { node: node.map(|it| &*it.id), node_name: node.map(|it| &*it.name) }.serialize(serializer)
}
