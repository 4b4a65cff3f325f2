//! An object's past, from the data folder or from a recording.

use domain::Ref;
use domain::history::{Condition, Entry, Span};
use domain::list::Table;
use jiff::SignedDuration;

use super::{Problem, Viewer};

/// The end of a running watch is stored every ten seconds. If it is older than this, storing has failed.
const MOST_LAG: SignedDuration = SignedDuration::from_secs(30);

impl Viewer {
    /// Not yet cut to the viewer's rights. A recording gives all, whatever `most` is.
    pub(super) fn spans(&self, object: &Ref, most: u32) -> Result<Vec<Span>, Problem> {
        let mut spans = self.site.stored(|store| store.spans_of(object, most))?;
        spans.extend(self.site.recorded_history.iter().filter(|span| span.concerns(object)).cloned());
        let now = self.now();
        let is_running = |span: &&mut Span| {
            span.condition == Condition::Watched
                && self.latest.fresh_since.is_some_and(|fresh_since| span.since >= fresh_since)
                && span.until.is_some_and(|until| now.duration_since(until) < MOST_LAG)
        };
        if let Some(watch) = spans.iter_mut().filter(is_running).max_by_key(|span| span.since) {
            watch.until = Some(now);
        }
        Ok(spans)
    }

    /// From the object's latest `most` spans and actions.
    pub fn timeline(&self, object: &Ref, most: u32) -> Result<Table<Entry>, Problem> {
        let runs = self.runs(|store| store.runs_on(object, most))?;
        Ok(self.view.timeline(object, self.spans(object, most)?, &runs, self.now()))
    }

    /// All of it, with the object's proper name. An object that Nomad has forgotten still has one.
    pub fn whole_timeline(&self, object: &Ref) -> Result<(Ref, Table<Entry>), Problem> {
        let timeline = self.timeline(object, u32::MAX)?;
        match self.view.find(object) {
            None if timeline.is_empty() => Err(Problem::absent(object, &self.view)),
            found => Ok((found.map_or(object, |(named, _)| named).clone(), timeline)),
        }
    }
}
