//! The spans of history, from which timelines and the status page are drawn.

use std::collections::BTreeMap;

use domain::history::{Condition, Exposure, Span, exposures};
use domain::{Health, Ref};
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Params, params};
use strum::IntoEnumIterator;

use super::error::Error;
use super::folder::{DataFolder, rows};
use super::upgrades;
use crate::clock;

/// How far back the history in a snapshot goes.
const RECENT: SignedDuration = SignedDuration::from_hours(24);
/// How large the history in a snapshot may be, so that `--from` opens the snapshot whatever
/// happened that day.
const MOST_BYTES: u32 = 32 << 20;

/// Stores the spans. Each replaces an earlier span with the same key and start.
pub fn save_spans<'a>(
    folder: &DataFolder,
    spans: impl IntoIterator<Item = &'a Span>,
) -> Result<(), Error> {
    folder.write(|database| {
        let transaction = database.unchecked_transaction()?;
        let mut save = database.prepare_cached(
            "INSERT INTO spans (key, since, until, entry) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET until = ?3, entry = ?4 RETURNING id",
        )?;
        let mut add_to_timeline =
            database.prepare_cached("INSERT OR IGNORE INTO timelines VALUES (?1, ?2)")?;
        for span in spans {
            let (since, until) = (
                span.since.as_millisecond(),
                span.until.map(Timestamp::as_millisecond),
            );
            let row = params![
                span.condition.key(),
                since,
                until,
                serde_json::to_string(span)?
            ];
            let id: i64 = save.query_row(row, |row| row.get(0))?;
            for object in span.condition.objects() {
                add_to_timeline.execute(params![object.stored_key(), id])?;
            }
        }
        Ok(transaction.commit()?)
    })
}

/// When a server last recorded in this folder that it was reading Nomad.
pub fn last_watched_at(folder: &DataFolder) -> Result<Option<Timestamp>, Error> {
    let query = "SELECT entry FROM spans WHERE key = ?1 ORDER BY since DESC LIMIT 1";
    Ok(read_spans(folder, query, [Condition::Watched.key()])?
        .pop()
        .and_then(|span| span.until))
}

pub fn open_spans(folder: &DataFolder) -> Result<Vec<Span>, Error> {
    read_spans(folder, "SELECT entry FROM spans WHERE until IS NULL", [])
}

/// What an object's timeline needs: its open spans, its latest `most` ended spans, as many of the
/// outages that affected it, and every period in which Nomad was or was not being read.
pub fn spans_of(folder: &DataFolder, object: &Ref, most: u32) -> Result<Vec<Span>, Error> {
    let query = "WITH own AS (SELECT id, until FROM timelines JOIN spans ON id = span WHERE object = ?1 AND key NOT LIKE 'outage %')
        SELECT entry FROM spans WHERE key IN (?3, ?4) OR id IN (SELECT id FROM own WHERE until IS NULL)
        OR id IN (SELECT id FROM own WHERE until NOT NULL ORDER BY until DESC LIMIT ?2)";
    let (watched, unreadable) = (Condition::Watched.key(), Condition::Unreadable.key());
    let mut spans = read_spans(
        folder,
        query,
        params![object.stored_key(), most, watched, unreadable],
    )?;
    let query = "SELECT entry FROM timelines JOIN spans ON id = span
        WHERE object = ?1 AND key LIKE 'outage %' AND instr(key, ?2) AND since <= ?4 AND coalesce(until >= ?3, 1)
        ORDER BY until IS NULL DESC, until DESC LIMIT ?5";
    let mut outages = BTreeMap::new();
    for Exposure {
        place,
        plugin,
        since,
        until,
    } in exposures(object, &spans)
    {
        let plugin = plugin.map_or(" ".into(), |it| format!(" {} ", it.stored_key()));
        let found = read_spans(
            folder,
            query,
            params![
                place.stored_key(),
                plugin,
                since.as_millisecond(),
                until.as_millisecond(),
                most
            ],
        )?;
        outages.extend(found.into_iter().map(|span| (span.identity(), span)));
    }
    spans.extend(outages.into_values());
    Ok(spans)
}

/// A plugin's health spans and the periods of watching, back to the last of each that began before
/// `since`.
pub fn healths_of(folder: &DataFolder, plugin: &Ref, since: Timestamp) -> Result<Vec<Span>, Error> {
    let query = "SELECT since, until FROM spans INDEXED BY spans_of_strips
        WHERE (key = 'watched' OR instr(key, ' /plugins/')) AND key = ?1
        AND since >= coalesce((SELECT max(since) FROM spans WHERE key = ?1 AND since <= ?2), 0)";
    let at = |milliseconds| Timestamp::from_millisecond(milliseconds).unwrap_or_default();
    folder.read(|database| {
        let (mut statement, mut spans) = (database.prepare_cached(query)?, Vec::new());
        let healths = Health::iter().map(|health| Condition::health(plugin, health, None));
        for condition in healths.chain([Condition::Watched]) {
            let mut rows = statement.query(params![condition.key(), since.as_millisecond()])?;
            while let Some(row) = rows.next()? {
                let (since, until) = (at(row.get(0)?), row.get::<_, Option<_>>(1)?.map(at));
                spans.push(Span {
                    condition: condition.clone(),
                    since,
                    until,
                });
            }
        }
        Ok(spans)
    })
}

/// The history for a snapshot. If it is too large, the oldest spans are left out first, and outages
/// last.
pub fn recent_spans(folder: &DataFolder) -> Result<Vec<Span>, Error> {
    spans_since(folder, clock::now() - RECENT, MOST_BYTES)
}

fn spans_since(folder: &DataFolder, start: Timestamp, most_bytes: u32) -> Result<Vec<Span>, Error> {
    let query = "WITH sized AS (
            SELECT id, sum(octet_length(entry)) OVER (
                ORDER BY key = 'watched' OR key LIKE 'outage %' DESC, until IS NULL DESC, until DESC, id
            ) AS bytes FROM spans WHERE until IS NULL OR until >= ?1
        ) SELECT entry FROM spans WHERE id IN (SELECT id FROM sized WHERE bytes <= ?2)";
    read_spans(folder, query, params![start.as_millisecond(), most_bytes])
}

pub fn prune_spans(folder: &DataFolder, ended_before: Timestamp) -> Result<(), Error> {
    folder
        .execute(
            "DELETE FROM spans WHERE until < ?1",
            [ended_before.as_millisecond()],
        )
        .map(drop)
}

fn read_spans(
    folder: &DataFolder,
    query: &str,
    parameters: impl Params,
) -> Result<Vec<Span>, Error> {
    folder.read(|database| rows(database, query, parameters, parse_span))
}

/// A folder that cannot be written is read without being migrated, so it can have older spans.
fn parse_span(entry: &str) -> Result<Span, Error> {
    if let Ok(span) = serde_json::from_str(entry) {
        return Ok(span);
    }
    let mut older = serde_json::from_str(entry)?;
    upgrades::add_related_objects_to_span(&mut older);
    Ok(serde_json::from_value(older)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strip_and_a_snapshot_read_only_what_they_need_of_a_long_history() {
        let folder = tempfile::tempdir().unwrap();
        let (store, plugin) = (
            DataFolder::open(folder.path()).unwrap(),
            Ref::plugin("disk"),
        );
        let at = |second| Timestamp::from_second(second).unwrap();
        let span = |second: i64| {
            let health = if second % 2 == 0 {
                Health::Healthy
            } else {
                Health::Down
            };
            let condition = Condition::health(&plugin, health, None);
            Span {
                condition,
                since: at(second),
                until: (second < 19).then(|| at(second + 1)),
            }
        };
        let watch = Span {
            condition: Condition::Watched,
            since: at(10),
            until: Some(at(15)),
        };
        save_spans(
            &store,
            &(10..20)
                .map(span)
                .chain([watch.clone()])
                .collect::<Vec<_>>(),
        )
        .unwrap();
        let expected = |from| {
            [watch.clone()]
                .into_iter()
                .chain((from..20).map(span))
                .collect::<Vec<_>>()
        };
        let sorted = |mut spans: Vec<Span>| {
            spans.sort_by_key(Span::identity);
            spans
        };
        assert_eq!(
            sorted(healths_of(&store, &plugin, at(17)).unwrap()),
            expected(16)
        );
        let bytes: usize = expected(17)
            .iter()
            .map(|it| serde_json::to_string(it).unwrap().len())
            .sum();
        assert_eq!(
            sorted(spans_since(&store, at(0), bytes as u32).unwrap()),
            expected(17)
        );
    }
}
