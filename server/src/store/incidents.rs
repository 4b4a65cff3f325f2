//! Incidents, and the notes on them. An ID begins with the incident's time, so IDs sort by time.

use domain::alerts::{Incident, IncidentNote};

use super::error::Error;
use super::folder::DataFolder;

pub fn file_incident(folder: &DataFolder, incident: &Incident) -> Result<(), Error> {
    let (brief, entry) = (
        serde_json::to_string(&incident.in_brief())?,
        serde_json::to_string(incident)?,
    );
    let row = [&incident.id, &incident.finding, &brief, &entry];
    folder
        .execute(
            "INSERT OR REPLACE INTO incidents VALUES (?1, ?2, ?3, ?4)",
            row,
        )
        .map(drop)
}

/// The incident, without its notes.
pub fn incident(folder: &DataFolder, id: &str) -> Result<Option<Incident>, Error> {
    Ok(folder
        .entries("SELECT entry FROM incidents WHERE id = ?1", [id])?
        .pop())
}

/// The latest incidents in the short form that lists use, newest first.
pub fn incidents(folder: &DataFolder, most: u32) -> Result<Vec<Incident>, Error> {
    folder.entries(
        "SELECT brief FROM incidents ORDER BY id DESC LIMIT ?1",
        [most],
    )
}

/// The latest incidents that mention both the code and the object's name in that finding's ID,
/// newest first.
pub fn incidents_naming(folder: &DataFolder, finding: &str) -> Result<Vec<Incident>, Error> {
    let query = "SELECT entry FROM incidents WHERE finding = ?1
        OR instr(entry, json_quote(?2)) AND instr(entry, substr(json_quote(?3), 2)) ORDER BY id DESC LIMIT 50";
    let mut parts = finding.split(':');
    folder.entries(
        query,
        [
            finding,
            parts.next().unwrap_or_default(),
            parts.next_back().unwrap_or_default(),
        ],
    )
}

/// The latest incidents with their notes, for a snapshot.
pub fn recent_incidents(folder: &DataFolder) -> Result<Vec<Incident>, Error> {
    let mut incidents: Vec<Incident> =
        folder.entries("SELECT entry FROM incidents ORDER BY id DESC LIMIT 50", [])?;
    for incident in &mut incidents {
        incident.notes = notes_on(folder, &incident.id)?;
    }
    Ok(incidents)
}

pub fn add_note(folder: &DataFolder, incident: &str, note: &IncidentNote) -> Result<(), Error> {
    folder
        .execute(
            "INSERT INTO incident_notes VALUES (?1, ?2)",
            [incident, &serde_json::to_string(note)?],
        )
        .map(drop)
}

/// The notes on an incident, oldest first.
pub fn notes_on(folder: &DataFolder, incident: &str) -> Result<Vec<IncidentNote>, Error> {
    folder.entries(
        "SELECT entry FROM incident_notes WHERE incident = ?1 ORDER BY rowid",
        [incident],
    )
}
