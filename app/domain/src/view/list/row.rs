//! What a kind of row must provide to be shown in a list. `rows.rs` implements it for each kind.

use std::cmp::Ordering;

use super::minimum::Minimum;
use crate::names::Ref;
use crate::state::HostVolumeKind;
use crate::table::{HashSet, Identified};
use crate::view::tone::Tone;

pub type Comparison<T> = fn(&T, &T) -> Ordering;

/// What a filter such as `node=web-1` matches.
#[derive(Debug, Default, PartialEq)]
pub struct FilterMatches {
    /// The objects that the filter names.
    pub named: Vec<Ref>,
    /// The named objects and those related to them, such as a node's volumes and jobs.
    pub related: HashSet<Ref>,
}

/// How a kind of object is searched, filtered and sorted in a list.
pub trait Row: Identified + Sized + 'static {
    /// Each value that `sort` takes, with its order. The first is the default, and puts the worst
    /// or the newest first.
    const SORTS: &[(&str, Comparison<Self>)];

    /// Which of `kind` and the `min_*` filters these rows have.
    const OWN_FILTERS: &[&str] = &[];

    /// `None` for rows that cannot be filtered by `plugin`, `node`, `job` or `volume`.
    const MATCHES_FILTER: Option<fn(&Self, &FilterMatches) -> bool> = None;

    /// Whether the row passes one of the `min_*` filters in [`Self::OWN_FILTERS`].
    fn meets(&self, _minimum: Minimum) -> bool {
        false
    }

    /// What the parameter `kind` filters by.
    fn host_volume_kind(&self) -> Option<HostVolumeKind> {
        None
    }

    /// What the parameter `health` filters by.
    fn tone(&self) -> Tone;
    fn namespace(&self) -> Option<&str>;
    /// The texts that `q` searches. The first is the row's name, which is also found as
    /// `NAMESPACE/NAME`.
    fn words(&self) -> impl Iterator<Item = &str>;

    /// All that `q` searches, as one string in lower case.
    fn text(&self) -> String {
        let words = self.words().collect::<Vec<_>>().join(" ");
        match self.namespace() {
            Some(namespace) => format!("{namespace}/{words}").to_lowercase(),
            None => words.to_lowercase(),
        }
    }
}
