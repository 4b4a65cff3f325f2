//! `csiwatch probe`, which looks at a host's mounts, and the dashboard's end of it. It takes no orders and writes nothing.

mod envelope;
mod host;
mod identity;
mod inbox;
mod sender;

pub use envelope::{CLOCK_HEADER, MOST_BYTES, PATH, SIGNATURE_HEADER, Secret};
pub use host::{HELPER, Look, Looker, run_helper};
pub use identity::{Identities, Standing};
pub use inbox::{Inbox, Letter, Refusal};
pub use sender::{Credential, Sender};
