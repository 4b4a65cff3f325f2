//! Incidents, and the notes on them. An ID begins with its time, so their order is that of their IDs.

use domain::alerts::{Incident, Remark};

use super::error::Error;
use super::folder::DataFolder;

impl DataFolder {
    pub fn file_incident(&self, incident: &Incident) -> Result<(), Error> {
        let (brief, entry) = (
            serde_json::to_string(&incident.in_brief())?,
            serde_json::to_string(incident)?,
        );
        let row = [&incident.id, &incident.finding, &brief, &entry];
        self.execute(
            "INSERT OR REPLACE INTO incidents VALUES (?1, ?2, ?3, ?4)",
            row,
        )
        .map(drop)
    }

    /// Without its notes.
    pub fn incident(&self, id: &str) -> Result<Option<Incident>, Error> {
        Ok(self
            .entries("SELECT entry FROM incidents WHERE id = ?1", [id])?
            .pop())
    }

    /// In brief, newest first.
    pub fn incidents(&self, most: u32) -> Result<Vec<Incident>, Error> {
        self.entries(
            "SELECT brief FROM incidents ORDER BY id DESC LIMIT ?1",
            [most],
        )
    }

    /// The latest that have both the code and the name in that finding's ID, newest first.
    pub fn incidents_naming(&self, finding: &str) -> Result<Vec<Incident>, Error> {
        let query = "SELECT entry FROM incidents WHERE finding = ?1
            OR instr(entry, json_quote(?2)) AND instr(entry, substr(json_quote(?3), 2)) ORDER BY id DESC LIMIT 50";
        let mut parts = finding.split(':');
        self.entries(
            query,
            [
                finding,
                parts.next().unwrap_or_default(),
                parts.next_back().unwrap_or_default(),
            ],
        )
    }

    /// For a snapshot, whole and with their notes.
    pub fn recent_incidents(&self) -> Result<Vec<Incident>, Error> {
        let all =
            self.entries::<Incident>("SELECT entry FROM incidents ORDER BY id DESC LIMIT 50", [])?;
        all.into_iter()
            .map(|it| {
                Ok(Incident {
                    notes: self.notes_on(&it.id)?,
                    ..it
                })
            })
            .collect()
    }

    pub fn add_note(&self, incident: &str, note: &Remark) -> Result<(), Error> {
        self.execute(
            "INSERT INTO incident_notes VALUES (?1, ?2)",
            [incident, &serde_json::to_string(note)?],
        )
        .map(drop)
    }

    /// Oldest first.
    pub fn notes_on(&self, incident: &str) -> Result<Vec<Remark>, Error> {
        self.entries(
            "SELECT entry FROM incident_notes WHERE incident = ?1 ORDER BY rowid",
            [incident],
        )
    }
}
