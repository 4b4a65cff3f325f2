use std::cmp::Ordering;

use super::least::Least;
use crate::names::Ref;
use crate::table::{HashSet, Identified};
use crate::view::tone::Tone;

pub type Comparison<T> = fn(&T, &T) -> Ordering;

/// The objects that a filter names, and with them those that they have to do with.
#[derive(Debug, Default, PartialEq)]
pub struct Circle {
    pub centre: Vec<Ref>,
    pub around: HashSet<Ref>,
}

/// How a kind of object is searched, filtered and sorted in a list.
pub trait Row: Identified + Sized + 'static {
    /// The values of `sort`. The first is the default, and puts the worst first.
    const SORTS: &[(&str, Comparison<Self>)];

    /// For the one kind of row that has sizes.
    const HAS_AT_LEAST: Option<fn(Least, &Self) -> bool> = None;

    /// For the kinds of row that are, or are about, objects of the present.
    const IS_IN: Option<fn(&Self, &Circle) -> bool> = None;

    /// What the parameter `health` filters by.
    fn tone(&self) -> Tone;
    fn namespace(&self) -> Option<&str>;
    /// What `q` searches. The first is also found after its namespace and a slash.
    fn words(&self) -> impl Iterator<Item = &str>;

    fn text(&self) -> String {
        let scope = self
            .namespace()
            .map(|it| format!("{it}/"))
            .unwrap_or_default();
        (scope + &self.words().collect::<Vec<_>>().join(" ")).to_lowercase()
    }
}
