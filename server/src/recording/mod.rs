//! Opens what `--from` names: a snapshot, or what `nomad operator debug` captured.

mod capture;
mod containers;

mod entry;
mod interval;
mod plugin_gaps;
mod progress;
mod specs;
#[cfg(test)]
mod tests;

use crate::store;
use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, ensure};
use capture::Capture;
use containers::Unpacked;
use domain::snapshot::{self, Snapshot};
use entry::{MAX_BYTES, text};
use jiff::SignedDuration;
use progress::Progress;
use zip::ZipArchive;

/// Opens a file or a folder. `grace` is needed because a debug archive's intervals are replayed.
pub fn open(path: &Path, grace: SignedDuration) -> anyhow::Result<Snapshot> {
    let opened = if path.is_dir() {
        open_folder(path, grace)
    } else {
        open_file(path, grace)
    };
    opened.with_context(|| format!("cannot open {}", path.display()))
}

fn open_folder(path: &Path, grace: SignedDuration) -> anyhow::Result<Snapshot> {
    let mut capture = Capture::default();
    containers::walk_folder(path, &mut capture)?;
    capture.replay(grace)
}

fn open_file(path: &Path, grace: SignedDuration) -> anyhow::Result<Snapshot> {
    let file = File::open(path)?;
    let mut start = [0; 4];
    if file.read_exact_at(&mut start, 0).is_ok() && start == *b"PK\x03\x04" {
        open_zip(file, grace)
    } else {
        read(Progress::of(file)?, grace)
    }
}

/// A zip has its index at its end, so it cannot be read as a stream like the other formats.
fn open_zip(file: File, grace: SignedDuration) -> anyhow::Result<Snapshot> {
    let mut zip = ZipArchive::new(BufReader::new(file))
        .context("the zip is cut short or damaged; get the file again")?;
    let files = containers::files_of_zip(&mut zip)?;
    if let [(only, _)] = files[..] {
        return read(zip.by_index(only)?, grace);
    }
    let mut capture = Capture::default();
    containers::walk_zip(&mut zip, &files, &mut capture)?;
    capture.replay(grace)
}

/// Reads a snapshot or a tar archive, compressed or not, from a stream.
pub fn read(file: impl Read, grace: SignedDuration) -> anyhow::Result<Snapshot> {
    match containers::unpack(Box::new(file))? {
        Unpacked::Tar(tar) => {
            let mut capture = Capture::default();
            containers::walk_tar(tar, Path::new(""), 1, &mut capture)?;
            capture.replay(grace)
        }
        Unpacked::Other(start, rest) => {
            // The start is checked first, so that gigabytes of something else are not read.
            ensure!(
                text(&start).trim_start().starts_with('{'),
                snapshot::Error::NotASnapshot
            );
            let mut bytes = Vec::new();
            rest.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() as u64 <= MAX_BYTES,
                "it is larger than the limit of {} MB",
                MAX_BYTES >> 20
            );
            Ok(Snapshot::parse(&store::upgrade_snapshot(&text(&bytes)))?)
        }
    }
}
