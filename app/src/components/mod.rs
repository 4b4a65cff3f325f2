//! The parts that pages are made of. They borrow from the view, so they are functions that return an owned
//! `AnyView`, which also keeps the types, and so the build, small.

pub mod actions;
pub mod badge;
pub mod chain;
pub mod detail;
pub mod findings;
pub mod instances;
pub mod list;
pub mod mute;
mod notices;
pub mod plan;
pub mod runs;
pub mod shell;
pub mod strip;
pub mod table;
pub mod text;
pub mod timeline;

use leptos::prelude::*;

/// The views of all items, one after another.
pub fn each<T>(items: impl IntoIterator<Item = T>, draw: impl FnMut(T) -> AnyView) -> Vec<AnyView> {
    items.into_iter().map(draw).collect()
}
