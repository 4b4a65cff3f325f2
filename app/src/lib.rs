//! The pages of csiwatch. They render on the server, draw what the domain computed, and decide nothing.

mod components;
mod frame;
pub mod islands;
mod page;
pub mod pages;

pub use frame::{Frame, Source, Trouble};

/// Removes the empty comments that Leptos writes for hydration, which no page uses. A title would
/// show them as text, and an SVG image may not have them. Leptos escapes `<` in text and in
/// attributes, so nothing else can match.
pub fn without_markers(html: &str) -> String {
    html.replace("<!>", "")
}
