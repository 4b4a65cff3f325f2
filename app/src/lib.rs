//! The pages of csiwatch. They draw what the domain computed and decide nothing.
//!
//! Pages render on the server (`ssr`). Only the islands are compiled for the browser (`hydrate`).

#[cfg(feature = "ssr")]
mod components;
#[cfg(feature = "ssr")]
mod frame;
pub mod islands;
#[cfg(feature = "ssr")]
mod page;
#[cfg(feature = "ssr")]
pub mod pages;

#[cfg(feature = "ssr")]
pub use frame::{Frame, Source, Trouble};

#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    console_error_panic_hook::set_once();
    leptos::mount::hydrate_islands();
}
