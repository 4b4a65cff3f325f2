//! A row that many tables hold.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

pub trait Identified {
    type Id: Clone + Ord + Hash + std::fmt::Debug;

    fn id(&self) -> &Self::Id;
}

/// It hashes and compares by its ID, so that a table's index needs no key of its own.
pub struct Shared<T>(Arc<Inner<T>>);

struct Inner<T> {
    row: T,
    /// The copies of it that differ from it, and that someone still holds.
    variants: Mutex<Vec<Weak<Inner<T>>>>,
}

impl<T> Shared<T> {
    pub(crate) fn new(row: T) -> Self {
        Self(Arc::new(Inner {
            row,
            variants: Mutex::default(),
        }))
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: PartialEq> Shared<T> {
    /// Itself or an earlier copy, if one equals this copy. Viewers with different rights mostly lack the same few parts.
    pub(super) fn or_variant(&self, copy: T) -> Self {
        if copy == **self {
            return self.clone();
        }
        let mut variants = self.0.variants.lock().unwrap();
        variants.retain(|it| it.strong_count() > 0);
        variants
            .iter()
            .filter_map(Weak::upgrade)
            .find(|it| it.row == copy)
            .map(Self)
            .unwrap_or_else(|| {
                let new = Self::new(copy);
                variants.push(Arc::downgrade(&new.0));
                new
            })
    }
}

impl<T: Clone> Shared<T> {
    pub(super) fn make_own(&mut self) -> &mut T {
        &mut Arc::make_mut(&mut self.0).row
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.row
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Clone> Clone for Inner<T> {
    fn clone(&self) -> Self {
        Self {
            row: self.row.clone(),
            variants: Mutex::default(),
        }
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.row.fmt(f)
    }
}

impl<T: Identified> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl<T: Identified> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        self.is(other) || self.id() == other.id()
    }
}

impl<T: Identified> Eq for Shared<T> {}
