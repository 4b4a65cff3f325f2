//! One file of a folder or an archive, as it is handed to the reader of a capture.

use std::io::Read;
use std::path::Path;

use jiff::Timestamp;

/// The size limit of a snapshot, and of each file of an archive that is read. Files that are
/// skipped can have any size.
pub const MAX_BYTES: u64 = 256 << 20;

pub struct Entry<'a> {
    pub path: &'a Path,
    pub size: u64,
    pub written_at: Option<Timestamp>,
    pub content: &'a mut dyn Read,
}

/// Decodes as UTF-8, unless a byte order mark says otherwise.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
