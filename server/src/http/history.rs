//! An object's past, from the data folder or from a recording.

use app::pages::Past;
use axum::http::StatusCode;
use domain::history::{KINDS, Span};
use domain::survey::{IoPoint, Point};
use domain::view::list::Listing;
use domain::view::{Departed, Entry, Hits, Tenure};
use domain::{Kind, Ref};
use jiff::SignedDuration;

use super::problem::Problem;
use super::viewer::Viewer;
use crate::store::DataFolder;

/// The end of a running watch is stored every ten seconds. If it is older than this, storing has failed.
const MOST_LAG: SignedDuration = SignedDuration::from_secs(30);

/// Of the spans behind the past on a page or in a bug report.
pub const RECENT: u32 = 40;

impl Viewer {
    /// A plugin's, for its strips.
    pub(super) async fn healths(
        &self,
        plugin: &Ref,
        period: SignedDuration,
    ) -> Result<Vec<Span>, Problem> {
        let (wanted, since) = (
            plugin.clone(),
            self.now().checked_sub(period).unwrap_or_default(),
        );
        let stored = self
            .site
            .stored_apart(move |folder| folder.healths_of(&wanted, since))
            .await?;
        Ok(self.up_to_now(plugin, stored))
    }

    /// With those of a recording, which has no data folder. They are not yet cut to the viewer's rights.
    fn up_to_now(&self, object: &Ref, mut spans: Vec<Span>) -> Vec<Span> {
        spans.extend(
            self.site
                .recorded_history
                .iter()
                .filter(|span| span.concerns(object))
                .cloned(),
        );
        self.extend_watch(&mut spans);
        spans
    }

    pub(super) fn extend_watch(&self, spans: &mut [Span]) {
        let now = self.now();
        let is_running = |span: &&mut Span| {
            span.condition.is_of_the_watch()
                && self.latest.fresh_since.is_some_and(|fresh_since| {
                    span.since.as_millisecond() >= fresh_since.as_millisecond()
                })
                && span
                    .until
                    .is_some_and(|until| now.duration_since(until) < MOST_LAG)
        };
        if let Some(watch) = spans
            .iter_mut()
            .filter(is_running)
            .max_by_key(|span| span.since)
        {
            watch.until = Some(now);
        }
    }

    /// Which part of a volume's past is that of the disk with that external ID, or else of its latest disk.
    async fn tenure(&self, object: &Ref, disk: Option<&str>) -> Result<Tenure, Problem> {
        if object.kind != Kind::Volume {
            return Ok(Tenure::default());
        }
        let key = object.key();
        let saves = self
            .site
            .stored(move |folder| folder.saves_of(&key))
            .await?;
        self.view.tenure(object, saves, disk).ok_or_else(|| {
            let detail = format!(
                "csiwatch knows of no disk {:?} that volume {:?} has had.",
                disk.unwrap_or_default(),
                object.id
            );
            Problem::new(StatusCode::NOT_FOUND, detail)
        })
    }

    /// For an object's page. Trouble with the data folder must not take that down, unless the page is of a former disk.
    pub async fn past(
        &self,
        object: &Ref,
        disk: Option<&str>,
        period: Option<SignedDuration>,
    ) -> Result<Past, Problem> {
        let (wanted, object, has_timeline) =
            (object.clone(), object.clone(), KINDS.contains(&object.kind));
        let tenure = match self.tenure(&object, disk).await {
            Err(problem) if disk.is_some() => return Err(problem),
            tenure => tenure,
        };
        // The latest of the ID's past may all be of later disks.
        let most = if disk.is_some() { u32::MAX } else { RECENT };
        let read = move |folder: &DataFolder| {
            if has_timeline {
                folder.spans_of(&wanted, most)
            } else {
                Ok(Vec::new())
            }
        };
        let (spans, runs) = (
            self.site.stored(read).await,
            self.runs_on(&object, most).await,
        );
        let is_unread = tenure.is_err() || spans.is_err() || runs.is_err();
        let past = self.aside(move |it| {
            let tenure = tenure.unwrap_or_default();
            let spans = tenure.spans(it.up_to_now(&object, spans.unwrap_or_default()));
            let runs = tenure.runs(runs.unwrap_or_default());
            let lanes = has_timeline.then(|| {
                it.view
                    .lanes(&object, spans.clone(), &runs, it.now(), period)
            });
            let timeline = if has_timeline {
                it.view.timeline(&object, spans, &runs, it.now())
            } else {
                Listing::default()
            };
            let (former_disk, other_disks) = (tenure.former, tenure.others);
            let (usage, io) = (it.usage(&object), it.io(&object));
            Past {
                usage,
                io,
                runs,
                timeline,
                lanes,
                is_unread,
                former_disk,
                other_disks,
            }
        });
        Ok(past.await)
    }

    /// From the object's latest `most` spans and actions.
    pub async fn timeline(
        &self,
        object: &Ref,
        disk: Option<&str>,
        most: u32,
    ) -> Result<Listing<Entry>, Problem> {
        let tenure = self.tenure(object, disk).await?;
        let runs = tenure.runs(self.runs_on(object, most).await?);
        let (wanted, object) = (object.clone(), object.clone());
        let stored = self
            .site
            .stored(move |folder| folder.spans_of(&wanted, most))
            .await?;
        let draw = move |it: &Self| {
            it.view.timeline(
                &object,
                tenure.spans(it.up_to_now(&object, stored)),
                &runs,
                it.now(),
            )
        };
        Ok(self.aside(draw).await)
    }

    /// A volume's use, oldest first.
    pub fn usage(&self, object: &Ref) -> Vec<Point> {
        let key = Some(object.key())
            .filter(|_| object.kind == Kind::Volume && self.view.find(object).is_some());
        self.site
            .publisher
            .survey(|survey| Some(survey.gauges.get(&key?)?.series.points()))
            .unwrap_or_default()
    }

    /// A volume's I/O over the last day, oldest first.
    pub fn io(&self, object: &Ref) -> Vec<IoPoint> {
        if object.kind != Kind::Volume || self.view.find(object).is_none() {
            return Vec::new();
        }
        self.site
            .publisher
            .survey(|survey| Some(survey.io_gauges.get(&object.key())?.points()))
            .unwrap_or_default()
    }

    /// The volumes that have left Nomad, newest first.
    pub async fn departed(&self) -> Result<Vec<Departed>, Problem> {
        let saved = self
            .site
            .stored(|folder| folder.saved_volumes(u32::MAX))
            .await?;
        Ok(self.view.departed(&saved))
    }

    /// Trouble with the data folder must not take the search down.
    pub async fn search(&self, typed: &str) -> Hits {
        let (typed, departed) = (typed.to_owned(), self.departed().await.unwrap_or_default());
        self.aside(move |viewer| viewer.view.search(&typed, &departed))
            .await
    }

    /// All of it, with the object's proper name. An object that Nomad has forgotten still has one.
    pub async fn whole_timeline(
        &self,
        object: &Ref,
        disk: Option<&str>,
    ) -> Result<(Ref, Listing<Entry>), Problem> {
        let timeline = self.timeline(object, disk, u32::MAX).await?;
        match self.view.find(object) {
            None if timeline.is_empty() => Err(Problem::absent(object, &self.view)),
            found => Ok((found.map_or(object, |(named, _)| named).clone(), timeline)),
        }
    }
}
