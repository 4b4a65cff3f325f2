//! Walks a folder, a tar or a zip, and hands each file to a capture as a stream. Nothing is
//! unpacked to disk.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use walkdir::WalkDir;
use zip::ZipArchive;

use super::capture::Capture;
use super::entry::Entry;
use super::progress::Progress;

const MAX_ARCHIVE_DEPTH: usize = 3;
const MAX_FOLDER_DEPTH: usize = 32;
/// The tar reader keeps a file's long name and attributes in memory, so they need a limit.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const TAR_BLOCK: u64 = 512;

type Stream<'a> = Box<dyn Read + 'a>;

pub enum Unpacked<'a> {
    Tar(Stream<'a>),
    /// Anything else: its first bytes, and a stream of all of it.
    Other(Vec<u8>, Stream<'a>),
}

/// Takes off any gzip, and tells a tar from anything else. It goes by the content, because files
/// get renamed.
pub fn unpack(mut stream: Stream<'_>) -> anyhow::Result<Unpacked<'_>> {
    // A browser or a ticket system may have compressed it once more.
    for _ in 0..MAX_ARCHIVE_DEPTH {
        let mut start = Vec::new();
        if let Err(error) = stream.by_ref().take(TAR_BLOCK).read_to_end(&mut start) {
            bail!("it breaks off or is damaged before its first file: {error}");
        }
        stream = Box::new(Cursor::new(start.clone()).chain(stream));
        let format = match start[..] {
            [] => {
                bail!("it is empty; expected a snapshot, or an archive from `nomad operator debug`")
            }
            [0x1f, 0x8b, ..] => {
                stream = Box::new(MultiGzDecoder::new(stream));
                continue;
            }
            _ if start.get(257..262) == Some(b"ustar") => return Ok(Unpacked::Tar(stream)),
            [b'P', b'K', 3, 4, ..] => "zip, within another file or a pipe",
            [0x28, 0xb5, 0x2f, 0xfd, ..] => "zstd",
            [0xfd, b'7', b'z', ..] => "xz",
            [b'B', b'Z', b'h', ..] => "bzip2",
            _ => return Ok(Unpacked::Other(start, stream)),
        };
        bail!(
            "it is packed as {format}; unpack it, and give the folder or the .tar.gz that `nomad operator debug` wrote"
        );
    }
    bail!(
        "it is compressed more than {} times over",
        MAX_ARCHIVE_DEPTH - 1
    )
}

pub fn walk_folder(folder: &Path, capture: &mut Capture) -> anyhow::Result<()> {
    for found in WalkDir::new(folder).sort_by_file_name() {
        let found = found?;
        ensure!(
            found.depth() <= MAX_FOLDER_DEPTH,
            "its folders nest deeper than the limit of {MAX_FOLDER_DEPTH}"
        );
        // Only plain files are read. A link could lead anywhere, and a pipe could block for ever.
        if found.file_type().is_file() && (is_archive(found.path()) || Capture::wants(found.path()))
        {
            let metadata = found.metadata()?;
            let written_at = metadata
                .modified()
                .ok()
                .and_then(|time| time.try_into().ok());
            let content = &mut Progress::of(File::open(found.path())?)?;
            visit(
                Entry {
                    path: found.path(),
                    size: metadata.len(),
                    written_at,
                    content,
                },
                0,
                capture,
            )?;
        }
    }
    Ok(())
}

/// If the tar breaks off, the capture keeps what came before. `parent` is the tar's own path, and
/// `depth` the number of archives that it is within, counting itself.
pub fn walk_tar(
    stream: Stream<'_>,
    parent: &Path,
    depth: usize,
    capture: &mut Capture,
) -> anyhow::Result<()> {
    ensure!(
        depth <= MAX_ARCHIVE_DEPTH,
        "its archives nest deeper than the limit of {MAX_ARCHIVE_DEPTH}"
    );
    let bytes_left = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Limited {
        stream,
        bytes_left: &bytes_left,
    });
    for entry in archive.entries()? {
        let mut entry = match entry {
            Ok(entry) => entry,
            Err(_) if bytes_left.get() == 0 => {
                bail!("a file's header is larger than the limit of 1 MB")
            }
            Err(error) => {
                capture.break_off(&error);
                return Ok(());
            }
        };
        bytes_left.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        let name = entry.path()?.into_owned();
        ensure!(
            name.iter().count() <= MAX_FOLDER_DEPTH,
            "its folders nest deeper than the limit of {MAX_FOLDER_DEPTH}"
        );
        if entry.header().entry_type().is_file() {
            let written_at = entry
                .header()
                .mtime()
                .ok()
                .and_then(|it| Timestamp::from_second(it.try_into().ok()?).ok());
            visit(
                Entry {
                    path: &parent.join(name),
                    size: entry.size(),
                    written_at,
                    content: &mut entry,
                },
                depth,
                capture,
            )?;
        }
    }
    // The rest is read too, because only gzip's checksum at the very end shows that the bytes
    // before were right.
    if let Err(error) = io::copy(&mut archive.into_inner(), &mut io::sink()) {
        capture.break_off(&error);
    }
    Ok(())
}

/// The files of a zip with their positions, without those that macOS adds.
pub fn files_of_zip(
    zip: &mut ZipArchive<impl Read + Seek>,
) -> anyhow::Result<Vec<(usize, PathBuf)>> {
    let mut files = Vec::new();
    for position in 0..zip.len() {
        let file = zip.by_index_raw(position)?;
        if let Some(path) = file.enclosed_name()
            && file.is_file()
            && !path.starts_with("__MACOSX")
            && !path.ends_with(".DS_Store")
        {
            files.push((position, path));
        }
    }
    Ok(files)
}

pub fn walk_zip(
    zip: &mut ZipArchive<impl Read + Seek>,
    files: &[(usize, PathBuf)],
    capture: &mut Capture,
) -> anyhow::Result<()> {
    for (position, path) in files
        .iter()
        .filter(|(_, path)| is_archive(path) || Capture::wants(path))
    {
        let file = zip
            .by_index(*position)
            .with_context(|| format!("{} cannot be unpacked", path.display()))?;
        // A zip's times have no zone, so they are not used. Its sizes can be false, so no more is
        // read than they say.
        let size = file.size();
        visit(
            Entry {
                path,
                size,
                written_at: None,
                content: &mut file.take(size),
            },
            1,
            capture,
        )?;
    }
    Ok(())
}

fn is_archive(path: &Path) -> bool {
    [".tar.gz", ".tgz", ".tar"]
        .iter()
        .any(|ending| path.to_string_lossy().ends_with(ending))
}

fn visit(entry: Entry, depth: usize, capture: &mut Capture) -> anyhow::Result<()> {
    if !is_archive(entry.path) {
        return capture.read(entry);
    }
    match unpack(Box::new(entry.content)) {
        Ok(Unpacked::Tar(inner)) => walk_tar(inner, entry.path, depth + 1, capture),
        Ok(Unpacked::Other(..)) => Ok(()),
        Err(error) => {
            capture.skip(entry.path, &error);
            Ok(())
        }
    }
}

/// A stream that ends when `bytes_left` is used up. The limit can be raised while the tar reader
/// owns the stream.
struct Limited<'a> {
    stream: Stream<'a>,
    bytes_left: &'a Cell<u64>,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self
            .stream
            .by_ref()
            .take(self.bytes_left.get())
            .read(buffer)?;
        self.bytes_left.set(self.bytes_left.get() - read as u64);
        Ok(read)
    }
}
