//! The sessions that were signed out. Their cookies would otherwise work again after a restart.

use std::collections::HashMap;

use rusqlite::params;

use super::error::Error;
use super::folder::DataFolder;
use crate::clock;

/// `until` is when the session would have expired, in seconds since 1970.
pub fn sign_out(folder: &DataFolder, session: &str, until: i64) -> Result<(), Error> {
    folder.execute(
        "DELETE FROM signed_out WHERE until < ?1",
        [clock::now().as_second()],
    )?;
    folder
        .execute(
            "INSERT OR IGNORE INTO signed_out VALUES (?1, ?2)",
            params![session, until],
        )
        .map(drop)
}

pub fn signed_out(folder: &DataFolder) -> Result<HashMap<String, i64>, Error> {
    Ok(folder
        .entries(
            "SELECT json_group_object(session, until) FROM signed_out",
            [],
        )?
        .pop()
        .unwrap_or_default())
}
