//! A table of rows that can be searched, sorted and paged.

use std::ops::Deref;
use std::sync::OnceLock;

use super::query::{Query, QueryError};
use super::row::Row;
use crate::table::{Identified, Table};

/// A term of hex digits that is shorter than this is not looked for inside long IDs.
const SHORTEST_ID: usize = 4;

/// Each sort order, and the text to search, is worked out when a reader first needs it, and is then
/// kept.
#[derive(Debug)]
pub struct Listing<T: Identified> {
    rows: Table<T>,
    /// For each of `T::SORTS`, the positions of the rows in that order.
    orders: Vec<OnceLock<Vec<usize>>>,
    /// Each row's words in lower case.
    texts: OnceLock<Vec<Box<str>>>,
}

#[derive(Debug, serde::Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// How many rows match, on all pages together.
    pub total: usize,
}

impl<T: Row> Listing<T> {
    pub fn new(rows: Table<T>) -> Self {
        Self {
            rows,
            texts: OnceLock::new(),
            orders: vec![OnceLock::new(); T::SORTS.len()],
        }
    }

    pub fn worst_first(&self) -> impl Iterator<Item = &T> {
        self.order(0).iter().map(|position| self.rows.at(*position))
    }

    /// The row at that place in the default order, where the worst is 0.
    pub(crate) fn ranked(&self, rank: usize) -> &T {
        self.rows.at(self.order(0)[rank])
    }

    /// The rows with these IDs, worst first. An ID that has no row is skipped.
    pub fn pick<'a>(&self, ids: impl IntoIterator<Item = &'a T::Id>) -> Vec<&T> {
        let mut rows = self.rows.pick(ids);
        rows.sort_by(|a, b| T::SORTS[0].1(a, b));
        rows
    }

    pub fn page(&self, query: &Query) -> Result<Page<&T>, QueryError> {
        let (sort, is_reversed) = query.order::<T>()?;
        let mut positions = self.order(sort).to_vec();
        if is_reversed {
            positions.reverse();
        }
        let terms = query.terms();
        if !terms.is_empty() {
            let texts = self.texts();
            positions.retain(|position| contains_all_terms(&texts[*position], &terms));
        }
        if query.has_filter() {
            positions.retain(|position| query.admits(self.rows.at(*position)));
        }
        if query.sort.is_none()
            && let [term] = &terms[..]
        {
            // A row whose name is exactly the term comes first.
            positions.sort_by_cached_key(|position| !has_name(self.rows.at(*position), term));
        }
        let on_page = positions.iter().skip(query.offset()).take(query.per_page);
        Ok(Page {
            items: on_page.map(|position| self.rows.at(*position)).collect(),
            total: positions.len(),
        })
    }

    fn order(&self, sort: usize) -> &[usize] {
        self.orders[sort].get_or_init(|| {
            let mut order: Vec<_> = (0..self.rows.len()).collect();
            order.sort_by(|a, b| T::SORTS[sort].1(self.rows.at(*a), self.rows.at(*b)));
            order
        })
    }

    fn texts(&self) -> &[Box<str>] {
        self.texts
            .get_or_init(|| self.rows.iter().map(|row| row.text().into()).collect())
    }
}

fn has_name(row: &impl Row, term: &str) -> bool {
    row.words()
        .next()
        .is_some_and(|name| name.eq_ignore_ascii_case(term))
}

/// Whether a row's text contains every search term. This is not generic, so that it is compiled in
/// this crate, which is optimised for speed, and not with the pages, which are optimised for size.
pub fn contains_all_terms(text: &str, terms: &[String]) -> bool {
    terms.iter().all(|term| contains_term(text, term))
}

fn contains_term(text: &str, term: &str) -> bool {
    // Two or three hex digits, such as `db`, occur by chance in most UUIDs and external IDs.
    let is_short_hex = term.len() < SHORTEST_ID && term.bytes().all(|c| c.is_ascii_hexdigit());
    if is_short_hex {
        text.match_indices(term)
            .any(|(at, _)| !is_in_a_long_id(text, at))
    } else {
        text.contains(term)
    }
}

/// Whether the byte at `at` is within a run of 16 or more hex digits, or within a UUID.
fn is_in_a_long_id(text: &str, at: usize) -> bool {
    let run_length = |is_part: fn(&u8) -> bool| {
        let (before, after) = text.as_bytes().split_at(at);
        before.iter().rev().take_while(|c| is_part(c)).count()
            + after.iter().take_while(|c| is_part(c)).count()
    };
    run_length(u8::is_ascii_hexdigit) >= 16
        || run_length(|c| c.is_ascii_hexdigit() || *c == b'-') >= 36
}

impl<T: Row> FromIterator<T> for Listing<T> {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        Self::new(rows.into_iter().collect())
    }
}

impl<T: Row> Default for Listing<T> {
    fn default() -> Self {
        Self::new(Table::default())
    }
}

impl<T: Identified> Deref for Listing<T> {
    type Target = Table<T>;

    fn deref(&self) -> &Table<T> {
        &self.rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    fn page<T: Row>(rows: &Listing<T>, url: &str, name: impl Fn(&T) -> String) -> String {
        let pairs = url
            .split('&')
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| (name.into(), value.into()));
        let query = Query::parse(pairs, ago(0)).unwrap();
        assert_eq!(
            query.to_url().trim_start_matches('?').replace("%20", " "),
            url
        );
        rows.page(&query).map_or_else(
            |error| error.to_string(),
            |page| {
                format!(
                    "{} of {}",
                    joined(page.items.into_iter().map(name)),
                    page.total
                )
            },
        )
    }

    #[test]
    fn a_list_is_searched_filtered_sorted_and_paged() {
        let view = Scene::usual()
            .writer("web", "n1")
            .end("a3", 99)
            .writer("covert", "n1")
            .view(&Access::Everything);
        for (url, expected) in [
            ("", "web, covert, db of 3"),
            ("sort=id", "covert, db, web of 3"),
            ("sort=-id&page=2&per_page=2", "covert of 3"),
            ("q=N1 ext", "web, covert of 2"),
            ("q=n1&page=2&per_page=1", "covert of 2"),
            ("namespace=default", "web, db of 2"),
            ("health=healthy&sort=-id", "db, covert of 2"),
            (
                "sort=colour",
                "The parameter sort cannot be \"colour\". It takes one of health, id, namespace, plugin, claims, name, size, use, unclaimed, snapshot, with a leading - to reverse.",
            ),
        ] {
            assert_eq!(
                page(&view.volumes, url, |it| it.this.id.to_string()),
                expected,
                "{url}"
            );
        }
        assert_eq!(
            page(&view.plugins, "q=test-driver&namespace=any", |it| it
                .this
                .to_string()),
            "disk of 1"
        );
        assert_eq!(
            page(&view.nodes, "q=disk dc1&sort=-volumes", |it| it
                .this
                .to_string()),
            "n1, n0 of 2"
        );
        assert_eq!(
            page(&view.jobs, "q=disk", |it| it.this.to_string()),
            "nodes of 1"
        );
        assert_eq!(
            page(&view.allocations, "q=n1 web", |it| it.this.to_string()),
            "a3 of 1"
        );
        assert_eq!(
            page(
                &view.findings,
                "q=claimed&namespace=default&health=down",
                |it| it.path()
            ),
            "/findings/claim-stale%3Adefault%3Aweb of 1"
        );
        assert_eq!(
            page(&view.findings, "namespace=other", |it| it.code.to_string()),
            "plugin-count-drift of 1"
        );
        assert_eq!(
            joined(
                view.volumes
                    .pick([&volume("db"), &volume("none"), &volume("web")])
                    .iter()
                    .map(|it| &it.this)
            ),
            "web, db"
        );
    }

    #[test]
    fn a_short_term_is_not_found_in_a_long_id_and_a_whole_name_comes_first() {
        let mut scene = Scene::usual();
        scene
            .writer("web", "n1")
            .writer("old-db", "n1")
            .end("a4", 99);
        scene.volume("web").spec.external_id = "pvc-0a1b2c3d-41db-4e5f-8a9b-0c1d2e3f4a5b".into();
        let view = scene.view(&Access::Everything);
        let found = ["q=db", "q=41db", "q=pvc"]
            .map(|url| page(&view.volumes, url, |it| it.this.id.to_string()));
        assert_eq!(found, ["db, old-db of 2", "web of 1", "web of 1"]);
    }

    #[test]
    fn volumes_are_sorted_and_filtered_by_size_use_and_time_unclaimed() {
        let mut scene = Scene::usual();
        scene
            .writer("web", "n0")
            .consumer("old", AccessMode::SingleNodeWriter)
            .seen(7_200)
            .consumer("new", AccessMode::SingleNodeWriter);
        (
            scene.volume("old").spec.capacity,
            scene.volume("old").spec.name,
        ) = (2 << 30, "Orders".into());
        let mut survey = survey::Survey::default();
        survey.record_usage(
            "n0".into(),
            Meter::Nomad,
            ago(0),
            [reading("a2", "db", 80), reading("a3", "web", 20)].into(),
        );
        survey.reconcile(&scene.facts, ago(0));
        let view = View::with(
            scene.report().into(),
            &Access::Everything,
            &Default::default(),
            &survey.figures(ago(0)),
        );
        for (url, expected) in [
            ("sort=-size&per_page=1", "old of 4"),
            ("sort=-use&per_page=2", "db, web of 4"),
            ("sort=-unclaimed&per_page=2", "old, new of 4"),
            ("min_size=2GiB", "old of 1"),
            ("min_size=100 MiB&min_use=80", "db of 1"),
            ("min_use=81", " of 0"),
            ("min_unclaimed=2h", "old of 1"),
            ("min_unclaimed=0s&sort=id", "new, old of 2"),
            ("q=orders", "old of 1"),
        ] {
            assert_eq!(
                page(&view.volumes, url, |it| it.this.id.to_string()),
                expected,
                "{url}"
            );
        }
        assert!(
            page(&view.nodes, "min_use=1", |it| it.this.to_string())
                .starts_with("There is no parameter")
        );
    }

    #[test]
    fn the_audit_log_is_newest_first() {
        let run = |id: &str, job_id, age| {
            let plan = Scene::usual()
                .writer("covert", "n1")
                .plan(&Intent::new(Action::StopJob, job(job_id)));
            plans::Run {
                started_at: Some(ago(age)),
                ..plans::Run::new(id.into(), plan, "us".into(), None, ago(9))
            }
        };
        let log: Listing<_> = [run("x", "db", 2), run("y", "covert", 1)]
            .into_iter()
            .collect();
        let pages = ["", "namespace=default", "q=stop covert"]
            .map(|url| page(&log, url, |it| it.id.clone()));
        assert_eq!(pages, ["y, x of 2", "x of 1", "y of 1"]);
    }
}
