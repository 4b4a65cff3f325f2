//! What is known of the namespaces as a whole. None of it is a gap, because a token that is meant
//! for some namespaces verifies the health of those.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::names::Name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Namespaces {
    /// Those that Nomad lists for csiwatch's token. `None` while it has given no list.
    pub listed: Option<BTreeSet<Name>>,
    /// csiwatch's token reads only certain namespaces. Others may exist, and leave no trace.
    pub may_be_more: bool,
}

impl Namespaces {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Whether Nomad has given a list, and that lacks the namespace.
    pub fn lacks(&self, namespace: &Name) -> bool {
        self.listed
            .as_ref()
            .is_some_and(|all| !all.contains(namespace))
    }

    /// Why a disk may have a volume that is not in the facts.
    pub fn why_incomplete(&self) -> Option<&'static str> {
        self.may_be_more.then_some("csiwatch's token may not read every namespace, and a volume in another one could name any disk.")
    }
}
