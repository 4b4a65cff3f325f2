//! Rows in the order of their IDs, each found by its ID. A copy shares them, and so does a table with only a few others.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use indexmap::set::MutableValues;
use indexmap::{Equivalent, IndexSet};

use super::hashing::Hashing;
use super::shared::{Identified, Shared};

#[derive(Debug)]
pub struct Table<T: Identified>(Arc<IndexSet<Shared<T>, Hashing>>);

#[derive(Hash)]
struct Wanted<'a, Q: ?Sized>(&'a Q);

impl<T: Identified> Table<T> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, id: &Q) -> Option<&T>
    where
        T::Id: Borrow<Q>,
    {
        self.shared(id).map(|row| &**row)
    }

    /// For keeping a row longer than its table.
    pub fn shared<Q: Hash + Eq + ?Sized>(&self, id: &Q) -> Option<&Shared<T>>
    where
        T::Id: Borrow<Q>,
    {
        self.0.get(&Wanted(id))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> + DoubleEndedIterator + Clone {
        self.0.iter().map(|row| &**row)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those of `ids` that exist.
    pub fn pick<'a>(&self, ids: impl IntoIterator<Item = &'a T::Id>) -> Vec<&T>
    where
        T::Id: 'a,
    {
        ids.into_iter().filter_map(|id| self.get(id)).collect()
    }

    pub(crate) fn at(&self, position: usize) -> &T {
        &self.0[position]
    }

    pub(crate) fn position(&self, id: &T::Id) -> Option<usize> {
        self.0.get_index_of(&Wanted(id))
    }

    /// Of two with one ID, the first stays.
    pub(crate) fn of_shared(mut rows: Vec<Shared<T>>) -> Self {
        rows.sort_by(|a, b| a.id().cmp(b.id()));
        Self(Arc::new(rows.into_iter().collect()))
    }
}

impl<T: Identified + Clone> Table<T> {
    /// The change must leave the ID alone.
    pub(crate) fn update(&mut self, change: impl FnMut(&mut T)) {
        self.update_where(|_| true, change);
    }

    /// The other rows stay shared.
    pub(crate) fn update_where(
        &mut self,
        is_chosen: impl Fn(&T) -> bool,
        mut change: impl FnMut(&mut T),
    ) {
        for position in 0..self.len() {
            if is_chosen(self.at(position)) {
                change(self.slot(position).make_own());
            }
        }
    }

    fn slot(&mut self, position: usize) -> &mut Shared<T> {
        Arc::make_mut(&mut self.0)
            .get_index_mut2(position)
            .expect("the position is the table's")
    }
}

impl<T: Identified + Clone + PartialEq> Table<T> {
    /// The rows that `copy` gives. Each must keep its ID.
    pub(crate) fn copy_with(&self, mut copy: impl FnMut(&T) -> Option<T>) -> Self {
        let mut is_same = true;
        let rows = self.0.iter().filter_map(|row| {
            let copy = copy(row).map(|copy| row.or_variant(copy));
            is_same &= copy.as_ref().is_some_and(|copy| copy.is(row));
            copy
        });
        let rows: Vec<_> = rows.collect();
        if is_same {
            self.clone()
        } else {
            Self(Arc::new(rows.into_iter().collect()))
        }
    }

    /// Its own equal row, if it has one.
    pub(crate) fn share(&self, row: T) -> Shared<T> {
        self.shared(row.id())
            .filter(|own| ***own == row)
            .cloned()
            .unwrap_or_else(|| Shared::new(row))
    }

    /// A table of these rows, which shares those that this one has too.
    pub(crate) fn followed_by(&self, rows: impl Iterator<Item = T>) -> Self {
        let rows: Vec<_> = rows.map(|row| self.share(row)).collect();
        if !self.0.iter().eq(&rows) {
            return Self::of_shared(rows);
        }
        // The IDs are the same, so the order and the index hold.
        let mut next = self.clone();
        for (position, row) in rows
            .into_iter()
            .enumerate()
            .filter(|(position, row)| !row.is(&self.0[*position]))
        {
            *next.slot(position) = row;
        }
        next
    }

    /// Trades each row for the other table's equal one.
    pub(crate) fn share_with(&mut self, other: &Self) {
        for position in 0..self.len() {
            let own = &self.0[position];
            let theirs = other
                .0
                .get_index(position)
                .filter(|it| *it == own)
                .or_else(|| other.shared(own.id()));
            if let Some(equal) = theirs.filter(|theirs| !theirs.is(own) && ***theirs == **own) {
                *self.slot(position) = equal.clone();
            }
        }
    }
}

impl<T: Identified> FromIterator<T> for Table<T> {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        Self::of_shared(rows.into_iter().map(Shared::new).collect())
    }
}

impl<T: Identified> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Identified> Default for Table<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Identified + PartialEq> PartialEq for Table<T> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len()
            && self
                .iter()
                .zip(other.iter())
                .all(|(a, b)| std::ptr::eq(a, b) || a == b)
    }
}

impl<T: Identified<Id: Borrow<Q>>, Q: Eq + ?Sized> Equivalent<Shared<T>> for Wanted<'_, Q> {
    fn equivalent(&self, row: &Shared<T>) -> bool {
        row.id().borrow() == self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Identified for (u8, char) {
        type Id = u8;

        fn id(&self) -> &u8 {
            &self.0
        }
    }

    /// With a star for each row that is the other table's own.
    fn beside(table: &Table<(u8, char)>, other: &Table<(u8, char)>) -> String {
        let is_shared =
            |row: &(u8, char)| other.get(&row.0).is_some_and(|it| std::ptr::eq(it, row));
        table
            .iter()
            .map(|row| format!("{}{}", row.1, if is_shared(row) { "*" } else { "" }))
            .collect()
    }

    #[test]
    fn only_a_row_that_differs_is_a_copy() {
        let whole = Table::from_iter([(3, 'c'), (1, 'a'), (2, 'b')]);
        let copy = whole.copy_with(|&(id, letter)| (id > 1).then_some((id, letter.min('b'))));
        assert_eq!(beside(&copy, &whole), "b*b");
        assert_eq!(
            beside(&whole.copy_with(|&(id, _)| Some((id, 'b'))), &copy),
            "bb*b*"
        );
        assert_eq!(
            beside(&whole.followed_by([(2, 'x'), (1, 'a')].into_iter()), &whole),
            "a*x"
        );
        assert_eq!(
            beside(
                &whole.followed_by([(1, 'a'), (2, 'x'), (3, 'c')].into_iter()),
                &whole
            ),
            "a*xc*"
        );
        assert_eq!(
            whole
                .followed_by([(1, 'a'), (2, 'b'), (4, 'd')].into_iter())
                .get(&4),
            Some(&(4, 'd'))
        );
        assert!(Arc::ptr_eq(&whole.copy_with(|row| Some(*row)).0, &whole.0));

        let mut updated = whole.clone();
        updated.update_where(|row| row.0 == 2, |row| row.1 = 'x');
        assert_eq!(
            [beside(&updated, &whole), beside(&whole, &updated)],
            ["a*xc*", "a*bc*"]
        );

        let mut later = Table::from_iter([(0, 'n'), (1, 'a'), (2, 'x')]);
        later.share_with(&whole);
        assert_eq!(beside(&later, &whole), "na*x");
        assert!(
            later != whole
                && updated != whole
                && copy != whole
                && whole == whole.iter().copied().collect()
        );
    }
}
