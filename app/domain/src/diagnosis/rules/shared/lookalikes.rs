//! The registered volume that a missing one resembles most.

use std::cell::OnceCell;

use crate::facts::{Facts, VolumeSpec};
use crate::names::Key;
use crate::table::HashMap;

/// The surest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Named,
    /// It is another of the same `per_alloc` set.
    Earlier,
    Unindexed,
    Indexed,
    Elsewhere,
    Misspelt(usize),
}

pub struct Lookalikes<'a> {
    facts: &'a Facts,
    /// Two that are alike in any way share one of these words.
    by_word: OnceCell<HashMap<String, Vec<&'a VolumeSpec>>>,
}

impl<'a> Lookalikes<'a> {
    pub fn of(facts: &'a Facts) -> Self {
        Self {
            facts,
            by_word: OnceCell::new(),
        }
    }

    pub fn nearest(&self, wanted: &Key) -> Option<(Likeness, &'a Key)> {
        let by_word = self.by_word.get_or_init(|| {
            let mut by_word = HashMap::<_, Vec<_>>::default();
            for spec in self.facts.volumes.values().map(|it| &it.spec) {
                let all = words(&spec.key.id).chain([spec.name.clone(), spec.external_id.clone()]);
                all.for_each(|word| by_word.entry(word).or_default().push(spec));
            }
            by_word
        });
        let candidates = words(&wanted.id)
            .filter_map(|word| by_word.get(&word))
            .flatten();
        candidates
            .filter_map(|spec| Some((likeness(wanted, spec)?, &spec.key)))
            .min()
    }
}

fn words(id: &str) -> impl Iterator<Item = String> {
    [id.into(), digits(id)]
        .into_iter()
        .chain(stem(id).map(String::from))
}

fn stem(id: &str) -> Option<&str> {
    id.strip_suffix(']')?.rsplit_once('[').map(|(stem, _)| stem)
}

fn digits(id: &str) -> String {
    id.chars().filter(char::is_ascii_digit).collect()
}

fn likeness(wanted: &Key, other: &VolumeSpec) -> Option<Likeness> {
    let (id, other_id) = (&*wanted.id, &*other.key.id);
    Some(match (stem(id), stem(other_id)) {
        _ if wanted.namespace != other.key.namespace => {
            return (id == other_id).then_some(Likeness::Elsewhere);
        }
        _ if other.name == id || other.external_id == id => Likeness::Named,
        (Some(a), Some(b)) if a == b => Likeness::Earlier,
        (Some(stem), _) if stem == other_id => Likeness::Unindexed,
        (_, Some(stem)) if stem == id => Likeness::Indexed,
        // Volumes are often numbered, and another number is no slip of the finger.
        _ if id.len().abs_diff(other_id.len()) > 2 || digits(id) != digits(other_id) => {
            return None;
        }
        _ => {
            let [a, b] = [id, other_id].map(|id| id.to_lowercase().replace('_', "-"));
            Likeness::Misspelt(
                Some(strsim::osa_distance(&a, &b))
                    .filter(|slips| *slips <= (a.len() / 4).min(2))?,
            )
        }
    })
}
