//! A table of rows in the order of their IDs. Tables share their equal rows, so that successive
//! reports and the viewers' copies cost little memory.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use indexmap::set::MutableValues;
use indexmap::{Equivalent, IndexSet};

use super::hashing::Hashing;
use super::shared::{Identified, Shared};

#[derive(Debug)]
pub struct Table<T: Identified>(Arc<IndexSet<Shared<T>, Hashing>>);

/// A key for finding a row by its ID alone.
#[derive(Hash)]
struct ById<'a, Q: ?Sized>(&'a Q);

impl<T: Identified> Table<T> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, id: &Q) -> Option<&T>
    where
        T::Id: Borrow<Q>,
    {
        self.shared(id).map(|row| &**row)
    }

    /// The row as a pointer that can outlive the table.
    pub fn shared<Q: Hash + Eq + ?Sized>(&self, id: &Q) -> Option<&Shared<T>>
    where
        T::Id: Borrow<Q>,
    {
        self.0.get(&ById(id))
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

    /// The rows of those `ids` that the table has.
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
        self.0.get_index_of(&ById(id))
    }

    /// If two rows have the same ID, the first stays.
    pub(crate) fn of_shared(mut rows: Vec<Shared<T>>) -> Self {
        rows.sort_by(|a, b| a.id().cmp(b.id()));
        Self(Arc::new(rows.into_iter().collect()))
    }
}

impl<T: Identified + Clone> Table<T> {
    /// Changes every row. The change must leave the ID alone.
    pub(crate) fn update(&mut self, change: impl FnMut(&mut T)) {
        self.update_where(|_| true, change);
    }

    /// Changes the chosen rows. The other rows stay shared.
    pub(crate) fn update_where(
        &mut self,
        is_chosen: impl Fn(&T) -> bool,
        mut change: impl FnMut(&mut T),
    ) {
        for position in 0..self.len() {
            if is_chosen(self.at(position)) {
                change(self.slot(position).make_mut());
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
    /// A table of the rows that `copy` gives, each of which must keep its ID. An unchanged row is
    /// shared, and so is the whole table if no row changed.
    pub(crate) fn copy_with(&self, mut copy: impl FnMut(&T) -> Option<T>) -> Self {
        let mut rows = Vec::new();
        let mut unchanged = 0;
        for row in self.0.iter() {
            if let Some(copy) = copy(row) {
                let copy = row.share_copy(copy);
                unchanged += usize::from(copy.ptr_eq(row));
                rows.push(copy);
            }
        }
        if unchanged == self.len() {
            self.clone()
        } else {
            Self(Arc::new(rows.into_iter().collect()))
        }
    }

    /// Returns this table's own row if it has an equal one, and otherwise a new row.
    pub(crate) fn share(&self, row: T) -> Shared<T> {
        match self.shared(row.id()) {
            Some(own) if **own == row => own.clone(),
            _ => Shared::new(row),
        }
    }

    /// The next version of this table. It has these rows, and shares those that are unchanged.
    pub(crate) fn followed_by(&self, rows: impl Iterator<Item = T>) -> Self {
        Self::of_shared(rows.map(|row| self.share(row)).collect())
    }

    /// Replaces each row with the other table's equal row, so that only one copy stays in memory.
    pub(crate) fn share_with(&mut self, other: &Self) {
        for position in 0..self.len() {
            let own = &self.0[position];
            if let Some(theirs) = other.shared(own.id())
                && !theirs.ptr_eq(own)
                && **theirs == **own
            {
                *self.slot(position) = theirs.clone();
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

impl<T: Identified<Id: Borrow<Q>>, Q: Eq + ?Sized> Equivalent<Shared<T>> for ById<'_, Q> {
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

    /// The table's letters, with a star after each row that it shares with the other table.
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
