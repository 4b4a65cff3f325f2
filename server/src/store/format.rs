//! The database's formats, and the migrations between them.

use rusqlite::Connection;
use serde_json::Value;

use super::upgrades;

pub const DATABASE: &str = "csiwatch.db";
pub const COOKIE_KEY: &str = "cookie.key";

type Migration = fn(&Connection) -> rusqlite::Result<()>;

/// Entry N takes the format from N to N + 1. Never edit a migration that was released.
pub const MIGRATIONS: &[Migration] = &[
    |database| database.execute_batch(include_str!("format-1.sql")),
    |database| database.execute_batch(include_str!("format-2.sql")),
    |database| database.execute_batch(include_str!("format-3.sql")),
    |database| {
        upgrade_entries_of_format_2(database)?;
        rewrite_entries(database, "memory", upgrades::drop_proofs_by_absence)?;
        database.execute_batch(include_str!("format-4.sql"))
    },
];

/// Format 3 changed the tables, but left the JSON of format 2's alerts and spans as it was.
fn upgrade_entries_of_format_2(database: &Connection) -> rusqlite::Result<()> {
    rewrite_entries(database, "alerts", upgrades::add_incidents_to_open_alerts)?;
    rewrite_entries(database, "spans", upgrades::add_related_objects_to_span)
}

/// Applies `upgrade` to each entry of a table, and stores the entries for which it returns true. A
/// damaged entry is left as it is, so that it cannot keep the whole database from opening.
fn rewrite_entries(
    database: &Connection,
    table: &str,
    upgrade: fn(&mut Value) -> bool,
) -> rusqlite::Result<()> {
    let mut upgraded = Vec::new();
    let mut select = database.prepare(&format!("SELECT id, entry FROM {table}"))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        if let Ok(text) = row.get::<_, String>(1)
            && let Ok(mut entry) = serde_json::from_str(&text)
            && upgrade(&mut entry)
        {
            upgraded.push((row.get::<_, i64>(0)?, entry.to_string()));
        }
    }
    let mut update = database.prepare(&format!("UPDATE {table} SET entry = ?2 WHERE id = ?1"))?;
    for row in upgraded {
        update.execute(row)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::error::Error;
    use super::super::folder::DataFolder;
    use super::super::locks::Lock;
    use super::super::{audit, history, memory, volumes};
    use super::*;

    fn database_of_format(folder: &tempfile::TempDir, format: usize) -> Connection {
        let database = Connection::open(folder.path().join(DATABASE)).unwrap();
        for migration in MIGRATIONS.iter().take(format) {
            migration(&database).unwrap();
        }
        database
            .pragma_update(None, "user_version", format as u32)
            .unwrap();
        database
    }

    #[test]
    fn a_newer_format_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        drop(database_of_format(&folder, 99));
        let path = folder.path().join(DATABASE);
        let before = std::fs::read(&path).unwrap();
        assert!(matches!(
            DataFolder::open(folder.path()),
            Err(Error::TooNew(99))
        ));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }

    #[test]
    fn a_command_migrates_nothing_under_a_running_server() {
        let folder = tempfile::tempdir().unwrap();
        drop(database_of_format(&folder, 3));
        std::fs::create_dir(folder.path().join("locks")).unwrap();
        let server = Lock::against_other_servers(folder.path(), "old").unwrap();
        assert!(matches!(
            DataFolder::open(folder.path()),
            Err(Error::OlderServer)
        ));
        drop(server);
        assert!(DataFolder::open(folder.path()).is_ok());
    }

    #[test]
    fn every_older_format_opens_with_all_that_it_held() {
        for format in 1..MIGRATIONS.len() {
            let folder = tempfile::tempdir().unwrap();
            let old = database_of_format(&folder, 1);
            old.execute_batch(include_str!("format-1-sample.sql"))
                .unwrap();
            for migration in &MIGRATIONS[1..format] {
                migration(&old).unwrap();
            }
            old.pragma_update(None, "user_version", format as u32)
                .unwrap();
            drop(old);

            let store = DataFolder::open(folder.path()).unwrap();
            assert_eq!(audit::runs(&store).unwrap()[0].plan.target.id, "pg-data");
            let saved = volumes::saved_volumes(&store, 9).unwrap();
            assert_eq!(saved[0].spec.external_id, "vol-1");
            assert!(json!(memory::load(&store).unwrap())["volumes"]["billing/ledger"].is_object());
            assert_eq!(history::open_spans(&store).unwrap(), []);
        }
    }

    #[test]
    fn a_findings_span_of_format_2_is_read_whole_before_and_after_its_migration() {
        let folder = tempfile::tempdir().unwrap();
        let node = json!({"kind": "node", "namespace": null, "id": "n0", "name": "n0"});
        let mut link = node.clone();
        (link["start"], link["end"]) = (0.into(), 2.into());
        let old = json!({
            "kind": "finding",
            "code": "node-plugin-down",
            "severity": "critical",
            "subject": {"kind": "plugin", "namespace": null, "id": "disk", "name": "disk"},
            "summary": {"text": "n0", "links": [link]},
            "since": "2026-01-01T00:00:00Z",
        });
        let insert = "INSERT INTO spans VALUES (1, 'key', 0, NULL, ?1)";
        database_of_format(&folder, 2)
            .execute(insert, [old.to_string()])
            .unwrap();

        let unmigrated = DataFolder::peek(folder.path()).unwrap();
        let spans = history::open_spans(&unmigrated).unwrap();
        assert!(
            spans[0]
                .condition
                .objects()
                .contains(&domain::Ref::node("n0", ""))
        );

        let migrated = DataFolder::open(folder.path()).unwrap();
        let stored: Vec<Value> = migrated.entries("SELECT entry FROM spans", []).unwrap();
        assert_eq!(stored[0]["related"], json!([node]));
    }

    #[test]
    fn a_damaged_entry_does_not_stop_a_migration() {
        let folder = tempfile::tempdir().unwrap();
        let damage = "INSERT INTO alerts VALUES (1, '{\"alerts\": [7]}');
                      INSERT INTO spans VALUES (1, 'watched', 0, 1, '{cut sho')";
        database_of_format(&folder, 2)
            .execute_batch(damage)
            .unwrap();
        assert!(DataFolder::open(folder.path()).is_ok());
    }
}
