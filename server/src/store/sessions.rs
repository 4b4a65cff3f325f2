//! The sign-ins that were ended. Their cookies would otherwise work again after a restart.

use std::collections::HashMap;

use rusqlite::params;

use super::error::Error;
use super::folder::DataFolder;
use crate::clock;

impl DataFolder {
    pub fn sign_out(&self, session: &str, until: i64) -> Result<(), Error> {
        self.execute(
            "DELETE FROM signed_out WHERE until < ?1",
            [clock::now().as_second()],
        )?;
        self.execute(
            "INSERT OR IGNORE INTO signed_out VALUES (?1, ?2)",
            params![session, until],
        )
        .map(drop)
    }

    pub fn signed_out(&self) -> Result<HashMap<String, i64>, Error> {
        Ok(self
            .entries(
                "SELECT json_group_object(session, until) FROM signed_out",
                [],
            )?
            .pop()
            .unwrap_or_default())
    }
}
