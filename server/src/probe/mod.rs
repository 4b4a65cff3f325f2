//! `csiwatch probe`, which looks at a host's mounts, and the dashboard's end of it. It takes no orders, writes nothing,
//! and reads only what the kernel says of mounts and processes.

mod checks;
mod envelope;
mod inbox;
mod looker;
mod namespace;
mod processes;
mod sender;
mod table;

pub use envelope::{CLOCK_HEADER, MOST_BYTES, PATH, SIGNATURE_HEADER, Secret};
pub use inbox::{Inbox, Refusal};
pub use looker::{Look, Looker};
pub use sender::Sender;
