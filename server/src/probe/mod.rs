//! Both ends of a probe. `host` and `sender` run in `csiwatch probe`, which inspects a host's
//! mounts and reports them. `inbox` and `identity` run in the dashboard, and decide which reports
//! to believe. A probe writes nothing, and is told only which paths to measure.

mod envelope;
mod host;
mod identity;
mod inbox;
mod sender;

pub use envelope::{CLOCK_HEADER, MAX_REPORT_BYTES, PATH, PathsToWatch, SIGNATURE_HEADER, Secret};
pub use host::{HELPER, Inspection, Inspector, run_helper};
pub use identity::{Identities, NodeStatus};
pub use inbox::{Inbox, IncomingReport, Refusal};
pub use sender::{Credential, Sender};
