//! One file of a recording.

use std::io::Read;
use std::path::Path;

use jiff::Timestamp;

/// Of a snapshot, and of each file of an archive that is read. Those that are skipped can have any size.
pub const MOST_BYTES: u64 = 256 << 20;

pub struct Entry<'a> {
    pub path: &'a Path,
    pub size: u64,
    pub written_at: Option<Timestamp>,
    pub content: &'a mut dyn Read,
}

/// UTF-8, or what a byte order mark says.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
