//! Says on a terminal how much of a large file has been read.

use std::fs::File;
use std::io::{self, IsTerminal, Read};

const MIN_BYTES_TO_SHOW: u64 = 8 << 20;

pub struct Progress {
    file: File,
    /// `None` when nothing is to be shown.
    size: Option<u64>,
    done: u64,
}

impl Progress {
    pub fn of(file: File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let is_shown = size >= MIN_BYTES_TO_SHOW && io::stderr().is_terminal();
        Ok(Self {
            file,
            size: if is_shown { Some(size) } else { None },
            done: 0,
        })
    }
}

impl Read for Progress {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (before, read) = (self.done, self.file.read(buffer)?);
        self.done += read as u64;
        if let Some(size) = self.size
            && before * 100 / size != self.done * 100 / size
        {
            eprint!("\rReading {} MB: {}%", size >> 20, self.done * 100 / size);
        }
        Ok(read)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.size.is_some() {
            eprint!("\r{:40}\r", "");
        }
    }
}
