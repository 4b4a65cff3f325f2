//! Finds the registered volume that a missing one resembles most.

use std::cell::OnceCell;

use crate::diagnosis::rules::shared::{digits, edits_if_misspelt, stem};
use crate::facts::{Facts, VolumeSpec};
use crate::names::Key;
use crate::table::HashMap;

/// How a registered volume resembles a missing one. The surest resemblance comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    /// Its name or its external ID is the ID that the job asks for.
    NameOrExternalId,
    /// It belongs to the same `per_alloc` set, as `db[0]` does when the job asks for `db[1]`.
    OtherIndex,
    /// It is `db`, and the job asks for `db[0]`.
    WithoutIndex,
    /// It is `db[0]`, and the job asks for `db`.
    WithIndex,
    OtherNamespace,
    /// Its ID differs by this many edits.
    Misspelt(usize),
}

pub struct SimilarVolumes<'a> {
    facts: &'a Facts,
    /// The registered volumes by their [`search_terms`], names and external IDs. It is built when first needed.
    by_term: OnceCell<HashMap<String, Vec<&'a VolumeSpec>>>,
}

impl<'a> SimilarVolumes<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        Self {
            facts,
            by_term: OnceCell::new(),
        }
    }

    pub fn nearest(&self, wanted: &Key) -> Option<(Similarity, &'a Key)> {
        let by_term = self.by_term.get_or_init(|| self.build_index());
        search_terms(&wanted.id)
            .iter()
            .filter_map(|term| by_term.get(term))
            .flatten()
            .filter_map(|spec| Some((similarity(wanted, spec)?, &spec.key)))
            .min()
    }

    fn build_index(&self) -> HashMap<String, Vec<&'a VolumeSpec>> {
        let mut by_term = HashMap::<_, Vec<_>>::default();
        for spec in self.facts.volumes.values().map(|it| &it.spec) {
            let mut terms = search_terms(&spec.key.id);
            terms.extend([spec.name.clone(), spec.external_id.clone()]);
            for term in terms {
                by_term.entry(term).or_default().push(spec);
            }
        }
        by_term
    }
}

/// Two IDs that are similar in any way share one of these terms, so a lookup need not scan every volume.
fn search_terms(id: &str) -> Vec<String> {
    let mut terms = vec![id.to_owned(), digits(id)];
    if let Some(stem) = stem(id) {
        terms.push(stem.to_owned());
    }
    terms
}

fn similarity(wanted: &Key, other: &VolumeSpec) -> Option<Similarity> {
    let (id, other_id) = (&*wanted.id, &*other.key.id);
    let is_same_namespace = wanted.namespace == other.key.namespace;
    if !is_same_namespace && id == other_id {
        Some(Similarity::OtherNamespace)
    } else if !is_same_namespace {
        None
    } else if other.name == id || other.external_id == id {
        Some(Similarity::NameOrExternalId)
    } else if stem(id).is_some() && stem(id) == stem(other_id) {
        Some(Similarity::OtherIndex)
    } else if stem(id) == Some(other_id) {
        Some(Similarity::WithoutIndex)
    } else if stem(other_id) == Some(id) {
        Some(Similarity::WithIndex)
    } else {
        edits_if_misspelt(id, other_id).map(Similarity::Misspelt)
    }
}
