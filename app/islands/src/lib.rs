//! The parts of a page that run in the browser. Each improves markup that already works without it.
//!
//! `app` renders that markup on the server, and each module here finds its own by a selector. This crate uses neither
//! Leptos nor the domain, so the WebAssembly is small and quick to build.

mod confirm;
mod dom;
mod drafts;
mod jump;
mod live;
mod morph;
mod shortcuts;
mod theme;

pub use drafts::DRAFT_TAKEN;
pub use live::REDRAW_HEADER;
pub use theme::Theme;

/// `public/boot.js` calls this after the first paint.
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn start() {
    confirm::start();
    drafts::start();
    jump::start();
    live::start();
    shortcuts::start();
    theme::start();
}
