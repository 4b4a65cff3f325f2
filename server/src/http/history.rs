//! An object's past, from the data folder or from a recording.

use app::pages::Past;
use domain::history::{Condition, KINDS, Span};
use domain::survey::Point;
use domain::view::list::Listing;
use domain::view::{Departed, Entry, Hit};
use domain::{Kind, Ref};
use jiff::SignedDuration;

use super::problem::Problem;
use super::viewer::Viewer;

/// The end of a running watch is stored every ten seconds. If it is older than this, storing has failed.
const MOST_LAG: SignedDuration = SignedDuration::from_secs(30);

/// Of the spans behind the past on a page or in a bug report.
pub const RECENT: u32 = 40;

impl Viewer {
    /// A plugin's, for its strips.
    pub(super) async fn healths(&self, plugin: &Ref, period: SignedDuration) -> Result<Vec<Span>, Problem> {
        let (wanted, since) = (plugin.clone(), self.now().checked_sub(period).unwrap_or_default());
        let stored = self.site.stored_apart(move |folder| folder.healths_of(&wanted, since)).await?;
        Ok(self.up_to_now(plugin, stored))
    }

    /// With those of a recording, which has no data folder. They are not yet cut to the viewer's rights.
    fn up_to_now(&self, object: &Ref, mut spans: Vec<Span>) -> Vec<Span> {
        spans.extend(self.site.recorded_history.iter().filter(|span| span.concerns(object)).cloned());
        self.extend_watch(&mut spans);
        spans
    }

    pub(super) fn extend_watch(&self, spans: &mut [Span]) {
        let now = self.now();
        let is_running = |span: &&mut Span| {
            span.condition == Condition::Watched
                && self
                    .latest
                    .fresh_since
                    .is_some_and(|fresh_since| span.since.as_millisecond() >= fresh_since.as_millisecond())
                && span.until.is_some_and(|until| now.duration_since(until) < MOST_LAG)
        };
        if let Some(watch) = spans.iter_mut().filter(is_running).max_by_key(|span| span.since) {
            watch.until = Some(now);
        }
    }

    /// For an object's page. Trouble with the data folder must not take that down.
    pub async fn past(&self, object: &Ref, period: Option<SignedDuration>) -> Past {
        let (wanted, object, has_timeline) = (object.clone(), object.clone(), KINDS.contains(&object.kind));
        let spans = self
            .site
            .stored(move |folder| if has_timeline { folder.spans_of(&wanted, RECENT) } else { Ok(Vec::new()) })
            .await;
        let runs = self.runs_on(&object, RECENT).await;
        let is_unread = spans.is_err() || runs.is_err();
        self.aside(move |it| {
            let (spans, runs) = (it.up_to_now(&object, spans.unwrap_or_default()), runs.unwrap_or_default());
            let lanes = has_timeline.then(|| it.view.lanes(&object, spans.clone(), &runs, it.now(), period));
            let timeline =
                if has_timeline { it.view.timeline(&object, spans, &runs, it.now()) } else { Listing::default() };
            Past { usage: it.usage(&object), runs, timeline, lanes, is_unread }
        })
        .await
    }

    /// From the object's latest `most` spans and actions.
    pub async fn timeline(&self, object: &Ref, most: u32) -> Result<Listing<Entry>, Problem> {
        let runs = self.runs_on(object, most).await?;
        let (wanted, object) = (object.clone(), object.clone());
        let stored = self.site.stored(move |folder| folder.spans_of(&wanted, most)).await?;
        Ok(self.aside(move |it| it.view.timeline(&object, it.up_to_now(&object, stored), &runs, it.now())).await)
    }

    /// A volume's use, oldest first.
    pub fn usage(&self, object: &Ref) -> Vec<Point> {
        let key = Some(object.key()).filter(|_| object.kind == Kind::Volume && self.view.find(object).is_some());
        self.site.publisher.survey(|survey| Some(survey.gauges.get(&key?)?.series.points())).unwrap_or_default()
    }

    /// The volumes that have left Nomad, newest first.
    pub async fn departed(&self) -> Result<Vec<Departed>, Problem> {
        let saved = self.site.stored(|folder| folder.saved_volumes(u32::MAX)).await?;
        Ok(saved.into_iter().filter_map(|it| self.view.restorable(it)).map(|it| Departed::from(&it)).collect())
    }

    /// Trouble with the data folder must not take the search down.
    pub async fn search(&self, typed: &str) -> Vec<Hit> {
        let (typed, departed) = (typed.to_owned(), self.departed().await.unwrap_or_default());
        self.aside(move |viewer| viewer.view.search(&typed, &departed)).await
    }

    /// All of it, with the object's proper name. An object that Nomad has forgotten still has one.
    pub async fn whole_timeline(&self, object: &Ref) -> Result<(Ref, Listing<Entry>), Problem> {
        let timeline = self.timeline(object, u32::MAX).await?;
        match self.view.find(object) {
            None if timeline.is_empty() => Err(Problem::absent(object, &self.view)),
            found => Ok((found.map_or(object, |(named, _)| named).clone(), timeline)),
        }
    }
}
