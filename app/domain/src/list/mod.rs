//! Lists that search, filter, sort and page.

mod query;
mod rows;

use std::cmp::Ordering;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::OnceLock;

pub use query::{Query, QueryError};

use crate::Health;

pub type Comparison<T> = fn(&T, &T) -> Ordering;

pub trait Row: Sized + 'static {
    type Id: Ord + Hash + ?Sized;

    /// The values of `sort`. The first is the default, and puts the worst first.
    const SORTS: &[(&str, Comparison<Self>)];

    fn id(&self) -> &Self::Id;
    fn health(&self) -> Health;
    fn namespace(&self) -> Option<&str>;
    /// What `q` searches.
    fn words(&self) -> impl Iterator<Item = &str>;
}

/// Rows in the order of their IDs. Other orders, and the text to search, are worked out once, when a reader first asks.
#[derive(Clone, Debug)]
pub struct Table<T> {
    rows: Vec<T>,
    /// By the hash of an ID. Deriving looks up most rows several times, and a search costs a cache miss a step.
    positions: HashMap<u64, usize>,
    orders: Vec<OnceLock<Vec<usize>>>,
    /// Each row's words in lower case.
    texts: OnceLock<Vec<Box<str>>>,
}

#[derive(Debug, serde::Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Of all pages.
    pub total: usize,
}

impl<T: Row> Table<T> {
    pub fn get(&self, id: &T::Id) -> Option<&T> {
        let likely = &self.rows[*self.positions.get(&self.positions.hasher().hash_one(id))?];
        let search = || self.rows.binary_search_by(|row| row.id().cmp(id)).ok().map(|position| &self.rows[position]);
        if likely.id() == id { Some(likely) } else { search() }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, T> {
        self.rows.iter()
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn worst_first(&self) -> impl Iterator<Item = &T> {
        self.order(0).iter().map(|position| &self.rows[*position])
    }

    /// Those of `ids` that exist, worst first.
    pub fn pick<'a>(&self, ids: impl IntoIterator<Item = &'a T::Id>) -> Vec<&T> {
        let mut rows: Vec<_> = ids.into_iter().filter_map(|id| self.get(id)).collect();
        rows.sort_by(|a, b| T::SORTS[0].1(a, b));
        rows
    }

    pub fn page(&self, query: &Query) -> Result<Page<&T>, QueryError> {
        let (sort, descending) = query.sort_among(T::SORTS.iter().map(|(name, _)| *name))?;
        let order = self.order(sort);
        let at = |rank: usize| order[if descending { order.len() - 1 - rank } else { rank }];
        let row = |position: usize| &self.rows[position];
        if !query.filters() {
            let items = (0..order.len()).skip(query.offset()).take(query.per_page).map(at).map(row).collect();
            return Ok(Page { items, total: order.len() });
        }
        let terms: Vec<_> = query.q.split_whitespace().map(str::to_lowercase).collect();
        let has_terms = |position: usize| terms.iter().all(|term| self.texts()[position].contains(term));
        let matching: Vec<_> = (0..order.len()).map(at).filter(|it| query.admits(row(*it)) && has_terms(*it)).collect();
        Ok(Page {
            total: matching.len(),
            items: matching.into_iter().skip(query.offset()).take(query.per_page).map(row).collect(),
        })
    }

    fn order(&self, sort: usize) -> &[usize] {
        self.orders[sort].get_or_init(|| {
            let mut order: Vec<_> = (0..self.rows.len()).collect();
            order.sort_by(|a, b| T::SORTS[sort].1(&self.rows[*a], &self.rows[*b]));
            order
        })
    }

    fn texts(&self) -> &[Box<str>] {
        let text = |row: &T| row.words().collect::<Vec<_>>().join(" ").to_lowercase().into();
        self.texts.get_or_init(|| self.rows.iter().map(text).collect())
    }

    pub(crate) fn update(&mut self, change: impl FnMut(&mut T)) {
        self.rows.iter_mut().for_each(change);
        self.orders.fill(OnceLock::new());
        self.texts.take();
    }
}

impl<T: Row> FromIterator<T> for Table<T> {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        let all = rows.into_iter();
        // Rows are large, and few are ever filtered out. Growing by doubling would copy them several times.
        let mut rows = Vec::with_capacity(all.size_hint().1.unwrap_or_default());
        rows.extend(all);
        rows.sort_unstable_by(|a: &T, b| a.id().cmp(b.id()));
        rows.shrink_to_fit();
        let hasher = RandomState::new();
        let mut positions = HashMap::with_capacity_and_hasher(rows.len(), hasher.clone());
        positions.extend(rows.iter().map(|row| hasher.hash_one(row.id())).zip(0..));
        Self { rows, positions, texts: OnceLock::new(), orders: vec![OnceLock::new(); T::SORTS.len()] }
    }
}

impl<T: Row> Default for Table<T> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<T: PartialEq> PartialEq for Table<T> {
    fn eq(&self, other: &Self) -> bool {
        self.rows == other.rows
    }
}
