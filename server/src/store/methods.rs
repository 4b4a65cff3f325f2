//! The tables' functions as methods, for the callers that still use that form.

use std::collections::{BTreeMap, HashMap};

use domain::alerts::{Incident, Remark};
use domain::facts::Host;
use domain::history::Span;
use domain::plans::{Closed, Run, SavedVolume};
use domain::survey::Survey;
use domain::view::{RunSelection, RunTally};
use domain::{AllocationId, Facts, Key, Memory, Ref};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::cluster::{Meeting, Owner};
use super::error::Error;
use super::folder::DataFolder;
use super::latest::{Batch, Topic};

impl DataFolder {
    pub fn record(&self, run: &Run) -> Result<(), Error> {
        super::audit::record(self, run)
    }

    pub fn run(&self, id: &str) -> Result<Option<Run>, Error> {
        super::audit::run(self, id)
    }

    pub fn runs_on(&self, target: &Ref, most: u32) -> Result<Vec<Run>, Error> {
        super::audit::runs_on(self, target, most)
    }

    pub fn runs_within(
        &self,
        targets: &[Ref],
        since: Timestamp,
        until: Timestamp,
    ) -> Result<Vec<Run>, Error> {
        super::audit::runs_within(self, targets, since, until)
    }

    pub fn unfinished_runs(&self) -> Result<Vec<Run>, Error> {
        super::audit::unfinished_runs(self)
    }

    pub fn close_run(&self, id: &str, closed: &Closed) -> Result<bool, Error> {
        super::audit::close_run(self, id, closed)
    }

    pub fn request_cancel(&self, id: &str, by: &str) -> Result<bool, Error> {
        super::audit::request_cancel(self, id, by)
    }

    pub fn cancelled_by(&self, id: &str) -> Result<Option<String>, Error> {
        super::audit::cancelled_by(self, id)
    }

    pub fn mark_interrupted(&self) -> Result<bool, Error> {
        super::audit::mark_interrupted(self)
    }

    pub fn run_tallies(&self) -> Result<Vec<RunTally>, Error> {
        super::audit_pages::run_tallies(self)
    }

    pub fn page_of_runs(
        &self,
        selection: &RunSelection,
        skip: usize,
        most: usize,
    ) -> Result<Vec<Run>, Error> {
        super::audit_pages::page_of_runs(self, selection, skip, most)
    }

    pub fn search_runs(
        &self,
        selection: &RunSelection,
        terms: &[String],
        take: impl FnMut(Run),
    ) -> Result<(), Error> {
        super::audit_pages::search_runs(self, selection, terms, take)
    }

    pub fn save_spans<'a>(&self, spans: impl IntoIterator<Item = &'a Span>) -> Result<(), Error> {
        super::history::save_spans(self, spans)
    }

    pub fn last_watched_at(&self) -> Result<Option<Timestamp>, Error> {
        super::history::last_watched_at(self)
    }

    pub fn open_spans(&self) -> Result<Vec<Span>, Error> {
        super::history::open_spans(self)
    }

    pub fn spans_of(&self, object: &Ref, most: u32) -> Result<Vec<Span>, Error> {
        super::history::spans_of(self, object, most)
    }

    pub fn healths_of(&self, plugin: &Ref, since: Timestamp) -> Result<Vec<Span>, Error> {
        super::history::healths_of(self, plugin, since)
    }

    pub fn recent_spans(&self) -> Result<Vec<Span>, Error> {
        super::history::recent_spans(self)
    }

    pub fn prune_spans(&self, ended_before: Timestamp) -> Result<(), Error> {
        super::history::prune_spans(self, ended_before)
    }

    pub fn file_incident(&self, incident: &Incident) -> Result<(), Error> {
        super::incidents::file_incident(self, incident)
    }

    pub fn incident(&self, id: &str) -> Result<Option<Incident>, Error> {
        super::incidents::incident(self, id)
    }

    pub fn incidents(&self, most: u32) -> Result<Vec<Incident>, Error> {
        super::incidents::incidents(self, most)
    }

    pub fn incidents_naming(&self, finding: &str) -> Result<Vec<Incident>, Error> {
        super::incidents::incidents_naming(self, finding)
    }

    pub fn recent_incidents(&self) -> Result<Vec<Incident>, Error> {
        super::incidents::recent_incidents(self)
    }

    pub fn store_latest(&self, batch: &Batch) -> Result<(), Error> {
        super::latest::save(self, batch)
    }

    pub fn latest<K: DeserializeOwned + Ord, T: DeserializeOwned>(
        &self,
        topic: Topic,
    ) -> Result<BTreeMap<K, T>, Error> {
        super::latest::load(self, topic)
    }

    pub fn memory(&self) -> Result<Memory, Error> {
        super::memory::load(self)
    }

    pub fn meet_cluster(&self, seen: Meeting) -> Option<Owner> {
        super::ownership::observe_cluster(self, seen)
    }

    pub fn check_cluster(&self) -> Result<(), Error> {
        super::ownership::check_cluster(self)
    }

    pub fn adopt(&self) -> Result<(), Error> {
        super::ownership::adopt(self)
    }

    pub fn sign_out(&self, session: &str, until: i64) -> Result<(), Error> {
        super::sessions::sign_out(self, session, until)
    }

    pub fn signed_out(&self) -> Result<HashMap<String, i64>, Error> {
        super::sessions::signed_out(self)
    }

    pub fn save_volume(&self, saved: &SavedVolume) -> Result<(), Error> {
        super::volumes::save_volume(self, saved)
    }

    pub fn amend_save(&self, saved: &SavedVolume) -> Result<(), Error> {
        super::volumes::amend_save(self, saved)
    }

    pub fn mark_outdated_saves(&self, facts: &Facts) -> Result<(), Error> {
        super::volumes::mark_outdated_saves(self, facts)
    }

    pub fn saved_volume(&self, key: &Key) -> Result<Option<SavedVolume>, Error> {
        super::volumes::saved_volume(self, key)
    }

    pub fn saves_of(&self, key: &Key) -> Result<Vec<SavedVolume>, Error> {
        super::volumes::saves_of(self, key)
    }

    pub fn saved_volumes(&self, most: u32) -> Result<Vec<SavedVolume>, Error> {
        super::volumes::saved_volumes(self, most)
    }

    pub fn prune_departures(&self, before: Timestamp) -> Result<(), Error> {
        super::volumes::prune_departures(self, before)
    }

    pub fn vouch(&self, allocations: &[Ref], at: Timestamp) -> Result<(), Error> {
        super::vouched::vouch(self, allocations, at)
    }

    pub fn add_vouchings(&self, vouched: &BTreeMap<AllocationId, Timestamp>) -> Result<(), Error> {
        super::vouched::add_all(self, vouched)
    }

    pub fn vouchings(&self) -> Result<BTreeMap<AllocationId, Timestamp>, Error> {
        super::vouched::load(self)
    }

    pub fn add_note(&self, incident: &str, note: &Remark) -> Result<(), Error> {
        super::incidents::add_note(self, incident, note)
    }

    pub fn notes_on(&self, incident: &str) -> Result<Vec<Remark>, Error> {
        super::incidents::notes_on(self, incident)
    }

    pub fn hosts(&self) -> Result<Vec<(Host, Timestamp)>, Error> {
        super::latest::hosts(self)
    }

    pub fn survey(&self) -> Result<Survey, Error> {
        super::latest::survey(self)
    }

    pub fn stand_in_memory(&self) -> Memory {
        super::memory::fallback(self)
    }

    pub fn save_memory(&self, memory: &Memory) -> Result<(), Error> {
        super::memory::save(self, memory)
    }
}
