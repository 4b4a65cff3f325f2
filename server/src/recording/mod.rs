//! Opens what `--from` names: a snapshot, or what `nomad operator debug` captured.

mod capture;
mod containers;
mod doubts;
mod interval;
mod progress;
mod specs;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use capture::Capture;
use containers::Unpacked;
use domain::snapshot::{self, Snapshot};
use jiff::SignedDuration;
use progress::Progress;

/// Of a snapshot, and of each file of an archive that is read. Those that are skipped can have any size.
const MOST_BYTES: u64 = 256 << 20;

pub fn open(path: &Path, grace: SignedDuration) -> anyhow::Result<Snapshot> {
    let opened = if path.is_dir() {
        let mut capture = Capture::default();
        containers::walk_folder(path, &mut capture).and_then(|()| capture.replay(grace))
    } else {
        File::open(path).and_then(Progress::of).map_err(Into::into).and_then(|file| read(file, grace))
    };
    opened.with_context(|| format!("cannot open {}", path.display()))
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
            ensure!(text(&start).trim_start().starts_with('{'), snapshot::Error::NotASnapshot);
            let mut bytes = Vec::new();
            rest.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MOST_BYTES, "it is larger than the limit of {} MB", MOST_BYTES >> 20);
            Ok(Snapshot::parse(&text(&bytes))?)
        }
    }
}

/// UTF-8, or what a byte order mark says.
fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

#[cfg(test)]
mod tests;
