//! The audit log as a list, at a cost that does not grow with it.

use domain::plans::Run;
use domain::view::{RunSelection, RunTally};
use rusqlite::params;

use super::connection;
use super::error::Error;
use super::folder::DataFolder;

impl DataFolder {
    pub fn run_tallies(&self) -> Result<Vec<RunTally>, Error> {
        self.entries(
            "SELECT json_array(class, json(class), entries) FROM audit_tallies WHERE entries > 0",
            [],
        )
    }

    pub fn page_of_runs(
        &self,
        selection: &RunSelection,
        mut skip: usize,
        most: usize,
    ) -> Result<Vec<Run>, Error> {
        let (query, mut page) = (query(selection, "") + " LIMIT ?2 OFFSET ?3", Vec::new());
        for group in &selection.groups {
            let size = group.iter().map(|it| it.entries).sum::<usize>();
            // Without the exact number, a rare class would have the whole index searched for more.
            let wanted = size.saturating_sub(skip).min(most - page.len());
            if wanted > 0 {
                page.extend(
                    self.entries(&query, params![keys(group)?, wanted as i64, skip as i64])?,
                );
            }
            skip = skip.saturating_sub(size);
        }
        Ok(page)
    }

    /// Hands over, in their order, at least those that have all the terms. It reads the whole log, and so on a connection
    /// of its own.
    pub fn search_runs(
        &self,
        selection: &RunSelection,
        terms: &[String],
        mut take: impl FnMut(Run),
    ) -> Result<(), Error> {
        let database = connection::to_glance(&self.path)?;
        let mut statement = database.prepare(&query(selection, "AND entry LIKE ?2"))?;
        for group in &selection.groups {
            let is_stored_so = |term: &&String| {
                term.chars()
                    .all(|c| c.is_ascii_graphic() && !"\"\\".contains(c))
                    && !group.iter().any(|it| it.class.is_called(term))
            };
            let pattern = format!(
                "%{:.100}%",
                terms
                    .iter()
                    .filter(is_stored_so)
                    .max_by_key(|it| it.len())
                    .map_or("", |it| it)
            );
            for entry in
                statement.query_map([keys(group)?, pattern], |row| row.get::<_, String>(0))?
            {
                take(serde_json::from_str(&entry?)?);
            }
        }
        Ok(())
    }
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

#[cfg(test)]
mod tests {
    use domain::plans::{self, Intent, RunState};
    use domain::view::list::Query;
    use domain::{Access, Action, Key, Ref, Report, View};
    use jiff::Timestamp;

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
            let intent = Intent::plain(action, Ref::job(&Key::new("default", target))).unwrap();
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
                store
                    .record(&Run {
                        state,
                        ..run.clone()
                    })
                    .unwrap();
            }
        }
        let tallies = store.run_tallies().unwrap();
        assert_eq!(
            tallies.iter().map(|it| it.entries).collect::<Vec<_>>(),
            [1; 4]
        );
        let select = |name: &str, value: &str| {
            let query = Query::parse([(name.into(), value.into())], Timestamp::UNIX_EPOCH).unwrap();
            View::of(Report::blank().into(), &Access::Everything)
                .select_runs(tallies.clone(), &query)
                .unwrap()
        };
        let page = |sort, skip, most| -> String {
            store
                .page_of_runs(&select("sort", sort), skip, most)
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
            store
                .search_runs(&select("q", term), &[term.into()], |run| found += &run.id)
                .unwrap();
            assert_eq!(found, expected, "{term}");
        }
    }
}
