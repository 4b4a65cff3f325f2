//! The parts of a page that run in the browser. Each improves something that already works without it.

mod confirm;
mod drafts;
mod jump;
mod live;
mod morph;
mod shortcuts;
mod theme;

pub use confirm::Confirm;
pub use drafts::{DRAFT_TAKEN, Drafts};
pub use jump::Jump;
pub use live::{Live, REDRAW_HEADER};
pub use shortcuts::Shortcuts;
pub use theme::{Theme, ThemeSwitch};
