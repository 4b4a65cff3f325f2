//! Stores the memory: what the server knows and Nomad has forgotten.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use domain::Memory;

use super::error::Error;
use super::folder::{DataFolder, rows};
use super::format::DATABASE;
use crate::clock;

/// The stored memory. If it is damaged, this is all of it that can still be read.
pub fn load(folder: &DataFolder) -> Result<Memory, Error> {
    let mut stored = folder.read(|database| {
        rows(database, "SELECT entry FROM memory", [], |it| {
            Ok(it.to_owned())
        })
    })?;
    let Some(stored) = stored.pop() else {
        return Ok(Memory::default());
    };
    let error = match serde_json::from_str(&stored) {
        Ok(memory) => return Ok(memory),
        Err(error) => error,
    };
    let (memory, damaged) = domain::salvage_memory(&stored, clock::now());
    tracing::error!(
        "The stored memory is damaged ({}): {error}",
        damaged.join(", ")
    );
    if let Err(error) = set_aside(folder, &stored, &memory) {
        tracing::warn!("The damaged memory could not be set aside: {error}");
    }
    Ok(memory)
}

/// Moves the damaged text to a file and stores the salvaged memory in its place, so that the next
/// reader finds the same time of loss.
fn set_aside(folder: &DataFolder, damaged: &str, salvaged: &Memory) -> Result<(), Error> {
    let copy = folder
        .path
        .join(format!("damaged-memory-{}.json", clock::now().as_second()));
    folder.write(|database| {
        File::options()
            .create(true)
            .write(true)
            .truncate(true)
            .mode(0o600)
            .open(copy)?
            .write_all(damaged.as_bytes())?;
        let replace = "UPDATE memory SET entry = ?2 WHERE entry = ?1";
        Ok(database
            .execute(replace, [damaged, &serde_json::to_string(salvaged)?])
            .map(drop)?)
    })
}

/// The memory to start with when the stored one cannot be read at all. If there is no database,
/// nothing was lost.
pub fn fallback(folder: &DataFolder) -> Memory {
    match folder.path.join(DATABASE).metadata() {
        Ok(file) if file.len() > 0 => Memory::forgotten(clock::now()),
        _ => Memory::default(),
    }
}

pub fn save(folder: &DataFolder, memory: &Memory) -> Result<(), Error> {
    folder.replace_only_row("memory", memory)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn whoever_replaces_a_servers_deleted_database_notes_the_loss() {
        let folder = tempfile::tempdir().unwrap();
        let has_forgotten = || {
            let store = DataFolder::open(folder.path()).unwrap();
            store.cookie_key().unwrap();
            json!(load(&store).unwrap())["forgot_writers_at"].is_string()
        };
        assert_eq!([has_forgotten(), has_forgotten()], [false, false]);
        std::fs::remove_file(folder.path().join(DATABASE)).unwrap();
        assert_eq!([has_forgotten(), has_forgotten()], [true, true]);
    }

    #[test]
    fn a_damaged_memory_is_kept_in_a_file_and_its_loss_has_one_time() {
        let folder = tempfile::tempdir().unwrap();
        let store = DataFolder::open(folder.path()).unwrap();
        let damaged =
            json!({"lost_writers": [7], "vouched": {"a1": "2026-01-01T00:00:00Z"}}).to_string();
        store
            .execute("INSERT INTO memory VALUES (1, ?1)", [&damaged])
            .unwrap();
        let salvaged = load(&store).unwrap();
        assert!(json!(salvaged)["forgot_writers_at"].is_string() && salvaged.vouched.len() == 1);
        assert_eq!(load(&store).unwrap(), salvaged);
        let files = std::fs::read_dir(folder.path())
            .unwrap()
            .map(|it| it.unwrap().path());
        let copies = files
            .filter(|it| it.extension().is_some_and(|it| it == "json"))
            .map(std::fs::read_to_string);
        assert_eq!(copies.map(Result::unwrap).collect::<Vec<_>>(), [damaged]);
    }
}
