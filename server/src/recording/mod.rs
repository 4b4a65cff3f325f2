//! Opens what `--from` names: a snapshot, or what `nomad operator debug` captured.

mod capture;
mod containers;
mod doubts;
mod entry;
mod interval;
mod progress;
mod specs;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, ensure};
use capture::Capture;
use containers::Unpacked;
use domain::snapshot::{self, Snapshot};
use entry::{MOST_BYTES, text};
use jiff::SignedDuration;
use progress::Progress;
use zip::ZipArchive;

pub fn open(path: &Path, grace: SignedDuration) -> anyhow::Result<Snapshot> {
    let opened = if path.is_dir() {
        let mut capture = Capture::default();
        containers::walk_folder(path, &mut capture).and_then(|()| capture.replay(grace))
    } else {
        File::open(path)
            .map_err(Into::into)
            .and_then(|file| open_file(file, grace))
    };
    opened.with_context(|| format!("cannot open {}", path.display()))
}

/// A zip has its index at its end, so it cannot be read as a stream.
fn open_file(file: File, grace: SignedDuration) -> anyhow::Result<Snapshot> {
    let mut start = [0; 4];
    if file.read_exact_at(&mut start, 0).is_err() || start != *b"PK\x03\x04" {
        return read(Progress::of(file)?, grace);
    }
    let mut zip = ZipArchive::new(BufReader::new(file))
        .context("the zip is cut short or damaged; get the file again")?;
    let mut capture = Capture::default();
    match containers::files_of_zip(&mut zip)?[..] {
        [(only, _)] => read(zip.by_index(only)?, grace),
        ref files => {
            containers::walk_zip(&mut zip, files, &mut capture).and_then(|()| capture.replay(grace))
        }
    }
}

pub fn read(file: impl Read, grace: SignedDuration) -> anyhow::Result<Snapshot> {
    match containers::unpack(Box::new(file))? {
        Unpacked::Tar(tar) => {
            let mut capture = Capture::default();
            containers::walk_tar(tar, Path::new(""), 1, &mut capture)?;
            capture.replay(grace)
        }
        Unpacked::Other(start, rest) => {
            // Spares reading gigabytes of something else.
            ensure!(
                text(&start).trim_start().starts_with('{'),
                snapshot::Error::NotASnapshot
            );
            let mut bytes = Vec::new();
            rest.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() as u64 <= MOST_BYTES,
                "it is larger than the limit of {} MB",
                MOST_BYTES >> 20
            );
            Ok(Snapshot::parse(&text(&bytes))?)
        }
    }
}
