//! What held, and from when until when. Timelines and the status page's strips are both read from these spans.

mod ledger;
mod outages;
mod reasons;
mod span;

pub use ledger::Ledger;
pub(crate) use outages::with_outages_applied;
pub use outages::{Exposure, exposures};
pub(crate) use span::watched;
pub use span::{Condition, KINDS, Span};
