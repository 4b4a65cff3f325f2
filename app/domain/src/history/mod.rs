//! History is a set of spans, each a condition with the time from which and until which it held.
//! Timelines and the status page's strips are both read from spans.

mod outages;
mod overlay;
mod reasons;
mod recorder;
mod span;

pub(crate) use overlay::with_outages_applied;
pub use overlay::{Exposure, exposures};
pub use recorder::SpanRecorder;
pub use span::{Condition, KINDS, Span};
pub(crate) use span::{last_recorded, watched};
