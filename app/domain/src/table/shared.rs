//! A row that many tables can hold without copying it.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

pub trait Identified {
    type Id: Clone + Ord + Hash + std::fmt::Debug;

    fn id(&self) -> &Self::Id;
}

/// A row behind a pointer. It hashes and compares by the row's ID alone, so that a table's index
/// needs no key of its own.
pub struct Shared<T>(Arc<Inner<T>>);

struct Inner<T> {
    row: T,
    /// The redacted copies of this row that some viewer still holds.
    variants: Mutex<Vec<Weak<Inner<T>>>>,
}

impl<T> Shared<T> {
    pub(crate) fn new(row: T) -> Self {
        Self(Arc::new(Inner {
            row,
            variants: Mutex::default(),
        }))
    }

    pub(super) fn ptr_eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: PartialEq> Shared<T> {
    /// Returns this row or an earlier copy of it, if either equals `copy`. Viewers with different
    /// rights mostly lack the same few parts of a row, so they can share one copy.
    pub(super) fn share_copy(&self, copy: T) -> Self {
        if copy == **self {
            return self.clone();
        }
        let mut variants = self.0.variants.lock().unwrap();
        variants.retain(|variant| variant.strong_count() > 0);
        for variant in variants.iter().filter_map(Weak::upgrade) {
            if variant.row == copy {
                return Self(variant);
            }
        }
        let new = Self::new(copy);
        variants.push(Arc::downgrade(&new.0));
        new
    }
}

impl<T: Clone> Shared<T> {
    pub(super) fn make_mut(&mut self) -> &mut T {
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
        self.ptr_eq(other) || self.id() == other.id()
    }
}

impl<T: Identified> Eq for Shared<T> {}
