//! A data folder belongs to one cluster. Restoring another cluster's volume would point at the
//! wrong disk.

use std::sync::atomic::Ordering;

use super::cluster::{Cluster, Owner, SeenCluster};
use super::error::Error;
use super::folder::{DataFolder, rows};

/// Records which cluster Nomad is now, and returns which cluster owns the folder, if that can be
/// told. The owner is worked out again at each call.
pub fn observe_cluster(folder: &DataFolder, seen: SeenCluster) -> Option<Owner> {
    // A token that may not read nodes cannot tell the cluster, and cannot act either.
    seen.members().next()?;
    *folder.watched.lock().unwrap() = Some(seen);
    // An error is dropped here: the task that updates the folder reports it, and the next read
    // tries again.
    find_owner(folder).ok()
}

/// Fails unless the database belongs to the cluster that was last seen.
pub fn check_cluster(folder: &DataFolder) -> Result<(), Error> {
    if find_owner(folder)? == Owner::ThisCluster {
        Ok(())
    } else {
        Err(Error::Foreign)
    }
}

fn find_owner(folder: &DataFolder) -> Result<Owner, Error> {
    let Some(seen) = folder.watched.lock().unwrap().clone() else {
        return Ok(Owner::ThisCluster);
    };
    let parse = |entry: &str| Ok(serde_json::from_str::<Cluster>(entry)?);
    let known = folder
        .read_even_if_foreign(|database| rows(database, "SELECT entry FROM cluster", [], parse))?
        .pop();
    let known = known.unwrap_or_default();
    let owner = known.compare(&seen);
    let is_foreign = owner != Owner::ThisCluster;
    match (
        folder.foreign.swap(is_foreign, Ordering::SeqCst),
        is_foreign,
    ) {
        (false, true) => tracing::warn!(
            "Actions are off, and nothing is remembered: {}.",
            Error::Foreign
        ),
        // Closing the database makes the server load it again before anything is written.
        (true, false) => folder.close(),
        _ => {}
    }
    let cluster = known.updated(&seen);
    if !is_foreign && cluster != known {
        // A folder that cannot be written to still belongs to this cluster.
        let replace = "INSERT OR REPLACE INTO cluster (id, entry) VALUES (1, ?1)";
        let _ = folder.execute(replace, [serde_json::to_string(&cluster)?]);
    }
    Ok(owner)
}

/// Gives the folder to whichever cluster is seen next.
pub fn adopt(folder: &DataFolder) -> Result<(), Error> {
    folder.execute("DELETE FROM cluster", []).map(drop)
}
