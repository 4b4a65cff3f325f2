//! Forwards the former names of this module to the present ones, until their callers have moved.

use jiff::{SignedDuration, Timestamp};

use super::list::{Query, QueryError};
pub use super::report_view::View;
use super::*;
pub use super::{DiskHistory as Tenure, ReportWithFigures as Measured};
use crate::history::Span;
use crate::plans::{Run, SavedVolume};
use crate::table::HashSet;
use crate::{Access, Kind, Memory, Mute, Ref, Sentence};

impl View {
    pub fn of_measured(report: Measured, access: &Access, excerpts: &Excerpts) -> Self {
        Self::new(report, access, excerpts)
    }
    pub fn within_grace(&self) -> Option<Sentence> {
        unexplained::within_grace(self)
    }
    pub fn out_of_sight(&self) -> Option<Sentence> {
        unexplained::with_hidden_cause(self)
    }
    pub fn quiet_doubts(&self) -> Option<Sentence> {
        unexplained::doubts_without_finding(self)
    }
    pub fn mutes_in_sight<'a>(
        &self,
        memory: &'a Memory,
    ) -> impl Iterator<Item = (&'a String, &'a Mute)> {
        visible_mutes(self, memory)
    }
    pub fn mutes(&self, memory: &Memory) -> Vec<ListedMute> {
        ListedMute::all(self, memory)
    }
    pub fn board(&self, ids: &[String]) -> StatusPage {
        StatusPage::of(self, ids)
    }
    pub fn line(&self, plugin: &Ref) -> PluginStatus {
        PluginStatus::of(self, plugin)
    }
    pub fn called(&self, kind: Kind, typed: &str, namespace: Option<&str>) -> HashSet<&Ref> {
        objects_named(self, kind, typed, namespace)
    }
    pub fn resolve(&self, query: Query) -> Query {
        resolve_filters(self, query)
    }
    pub fn tenure(
        &self,
        volume: &Ref,
        saves: Vec<SavedVolume>,
        disk: Option<&str>,
    ) -> Option<Tenure> {
        DiskHistory::of(self, volume, saves, disk)
    }
    pub fn lanes(
        &self,
        object: &Ref,
        spans: Vec<Span>,
        runs: &[Run],
        now: Timestamp,
        period: Option<SignedDuration>,
    ) -> TimelineChart {
        TimelineChart::of(self, object, spans, runs, now, period)
    }
    pub fn search(&self, typed: &str, departed: &[Departed]) -> Hits {
        Hits::search(self, typed, departed)
    }
    pub fn sees_runs_of(&self, class: &RunClass) -> bool {
        class.is_visible_to(self.access())
    }
    pub fn select_runs(
        &self,
        tallies: Vec<RunTally>,
        query: &Query,
    ) -> Result<RunSelection, QueryError> {
        RunSelection::new(self.access(), tallies, query)
    }
}
