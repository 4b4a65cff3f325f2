//! What the server remembers and Nomad has forgotten.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use domain::Memory;

use super::error::Error;
use super::folder::{DataFolder, rows};
use super::format::DATABASE;
use crate::clock;

impl DataFolder {
    /// Of a damaged one, all that can still be read.
    pub fn memory(&self) -> Result<Memory, Error> {
        let mut stored = self.read(|database| {
            rows(database, "SELECT entry FROM memory", [], |it| {
                Ok(it.to_owned())
            })
        })?;
        let Some(stored) = stored.pop() else {
            return Ok(Memory::default());
        };
        serde_json::from_str(&stored).or_else(|error| {
            let (memory, damaged) = Memory::salvage(&stored, clock::now());
            tracing::error!(
                "The stored memory is damaged ({}): {error}",
                damaged.join(", ")
            );
            if let Err(error) = self.set_aside(&stored, &memory) {
                tracing::warn!("The damaged memory could not be set aside: {error}");
            }
            Ok(memory)
        })
    }

    /// What is left takes its place, so that the time of the loss stays the same for whoever reads it next.
    fn set_aside(&self, damaged: &str, left: &Memory) -> Result<(), Error> {
        let copy = self
            .path
            .join(format!("damaged-memory-{}.json", clock::now().as_second()));
        self.write(|database| {
            File::options()
                .create(true)
                .write(true)
                .truncate(true)
                .mode(0o600)
                .open(copy)?
                .write_all(damaged.as_bytes())?;
            let replace = "UPDATE memory SET entry = ?2 WHERE entry = ?1";
            Ok(database
                .execute(replace, [damaged, &serde_json::to_string(left)?])
                .map(drop)?)
        })
    }

    /// What to start with when the memory cannot be read at all. Where no database is, none was lost.
    pub fn stand_in_memory(&self) -> Memory {
        match self.path.join(DATABASE).metadata() {
            Ok(file) if file.len() > 0 => Memory::forgotten(clock::now()),
            _ => Memory::default(),
        }
    }

    pub fn save_memory(&self, memory: &Memory) -> Result<(), Error> {
        self.replace("memory", memory)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_damaged_memory_is_kept_in_a_file_and_its_loss_has_one_time() {
        let folder = tempfile::tempdir().unwrap();
        let store = DataFolder::open(folder.path()).unwrap();
        let damaged =
            json!({"lost_writers": [7], "vouched": {"a1": "2026-01-01T00:00:00Z"}}).to_string();
        store
            .execute("INSERT INTO memory VALUES (1, ?1)", [&damaged])
            .unwrap();
        let memory = store.memory().unwrap();
        assert!(json!(memory)["forgot_writers_at"].is_string() && memory.vouched.len() == 1);
        assert_eq!(store.memory().unwrap(), memory);
        let files = std::fs::read_dir(folder.path())
            .unwrap()
            .map(|it| it.unwrap().path());
        let copies = files
            .filter(|it| it.extension().is_some_and(|it| it == "json"))
            .map(std::fs::read_to_string);
        assert_eq!(copies.map(Result::unwrap).collect::<Vec<_>>(), [damaged]);
    }
}
