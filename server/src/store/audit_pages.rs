//! Counts, pages and searches the audit log. Only a search costs more as the log grows.

use domain::plans::Run;
use domain::view::{RunSelection, RunTally};
use rusqlite::params;

use super::connection;
use super::error::Error;
use super::folder::DataFolder;

/// How many entries there are of each class. Triggers in the database keep the counts.
pub fn run_tallies(folder: &DataFolder) -> Result<Vec<RunTally>, Error> {
    folder.entries(
        "SELECT json_array(class, json(class), entries) FROM audit_tallies WHERE entries > 0",
        [],
    )
}

pub fn page_of_runs(
    folder: &DataFolder,
    selection: &RunSelection,
    mut skip: usize,
    most: usize,
) -> Result<Vec<Run>, Error> {
    let query = query(selection, "") + " LIMIT ?2 OFFSET ?3";
    let mut page = Vec::new();
    for group in &selection.groups {
        let size = group.iter().map(|it| it.entries).sum::<usize>();
        // Ask for the exact number. Otherwise SQLite would search the whole index for more entries
        // of a rare class.
        let wanted = size.saturating_sub(skip).min(most - page.len());
        if wanted > 0 {
            page.extend(folder.entries(&query, params![keys(group)?, wanted as i64, skip as i64])?);
        }
        skip = skip.saturating_sub(size);
    }
    Ok(page)
}

/// Passes to `take`, in order, every run that has all the terms, and perhaps others. It reads the
/// whole log, so it uses a connection of its own.
pub fn search_runs(
    folder: &DataFolder,
    selection: &RunSelection,
    terms: &[String],
    mut take: impl FnMut(Run),
) -> Result<(), Error> {
    let database = connection::open_read_only(&folder.path)?;
    let mut statement = database.prepare(&query(selection, "AND entry LIKE ?2"))?;
    for group in &selection.groups {
        let pattern = like_pattern(terms, group);
        for entry in statement.query_map([keys(group)?, pattern], |row| row.get::<_, String>(0))? {
            take(serde_json::from_str(&entry?)?);
        }
    }
    Ok(())
}

fn query(selection: &RunSelection, condition: &str) -> String {
    let (index, column) = if selection.is_by_id {
        ("", "id")
    } else {
        ("INDEXED BY audit_by_time", "started_at")
    };
    let direction = if selection.is_ascending {
        "ASC"
    } else {
        "DESC"
    };
    format!(
        "SELECT entry FROM audit {index} WHERE class IN (SELECT value FROM json_each(?1)) {condition} ORDER BY {column} {direction}"
    )
}

fn keys(group: &[RunTally]) -> serde_json::Result<String> {
    serde_json::to_string(&group.iter().map(|it| &it.key).collect::<Vec<_>>())
}

/// A `LIKE` pattern for the longest term that a matching entry's JSON must contain literally. JSON
/// escapes some characters, and a class's label is not in the entry at all.
fn like_pattern(terms: &[String], group: &[RunTally]) -> String {
    let is_literal = |term: &&String| {
        term.chars()
            .all(|c| c.is_ascii_graphic() && !"\"\\".contains(c))
            && !group.iter().any(|it| it.class.action_name_contains(term))
    };
    let longest = terms
        .iter()
        .filter(is_literal)
        .max_by_key(|term| term.len());
    format!("%{:.100}%", longest.map_or("", String::as_str))
}

#[cfg(test)]
mod tests {
    use domain::plans::{self, Intent, RunState};
    use domain::view::list::Query;
    use domain::{Access, Action, Key, Ref, Report};
    use jiff::Timestamp;

    use super::super::audit;
    use super::*;

    #[test]
    fn the_log_is_counted_paged_and_searched_as_its_entries_change() {
        let folder = tempfile::tempdir().unwrap();
        let store = DataFolder::open(folder.path()).unwrap();
        let entries = [
            ("a", Action::StopJob, 1_000, "café"),
            ("b", Action::PurgeJob, 1_500, "100%"),
            ("c", Action::StopJob, 1_550, "web"),
            ("d", Action::ConfirmStopped, 900, "Web"),
        ];
        for (id, action, at, target) in entries {
            let at = Timestamp::from_millisecond(at).unwrap();
            let intent = Intent::new(action, Ref::job(&Key::new("default", target)));
            let plan = plans::plan(&Report::blank(), &intent, &Access::Everything);
            let run = Run {
                started_at: Some(at),
                ..Run::new(id.into(), plan, "us".into(), None, at)
            };
            for state in [
                RunState::Running,
                if id == "c" {
                    RunState::Failed
                } else {
                    RunState::Succeeded
                },
            ] {
                audit::record(
                    &store,
                    &Run {
                        state,
                        ..run.clone()
                    },
                )
                .unwrap();
            }
        }
        let tallies = run_tallies(&store).unwrap();
        assert_eq!(
            tallies.iter().map(|it| it.entries).collect::<Vec<_>>(),
            [1; 4]
        );
        let select = |name: &str, value: &str| {
            let query = Query::parse([(name.into(), value.into())], Timestamp::UNIX_EPOCH).unwrap();
            RunSelection::new(&Access::Everything, tallies.clone(), &query).unwrap()
        };
        let page = |sort, skip, most| -> String {
            page_of_runs(&store, &select("sort", sort), skip, most)
                .unwrap()
                .into_iter()
                .map(|it| it.id)
                .collect()
        };
        assert_eq!(
            [
                page("newest", 0, 9),
                page("-newest", 1, 2),
                page("id", 3, 9),
                page("newest", 4, 9)
            ],
            ["cbad", "ab", "d", ""]
        );
        assert_eq!(
            [
                page("action", 0, 9),
                page("action", 1, 2),
                page("health", 0, 2)
            ],
            ["dbca", "bc", "cb"]
        );
        for (term, expected) in [
            ("web", "cd"),
            ("100%", "b"),
            ("café", "cbad"),
            ("writer", "cbad"),
            ("absent", ""),
        ] {
            let mut found = String::new();
            search_runs(&store, &select("q", term), &[term.into()], |run| {
                found += &run.id
            })
            .unwrap();
            assert_eq!(found, expected, "{term}");
        }
    }
}
