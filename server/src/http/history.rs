//! Reads an object's past for a viewer, from the data folder or from a recording.

use app::pages::Past;
use axum::http::StatusCode;
use domain::history::{KINDS, Span};
use domain::survey::{IoPoint, Point};
use domain::view::list::Listing;
use domain::view::{Departed, DiskHistory, Entry, Hits};
use domain::{Kind, Ref};
use jiff::SignedDuration;

use super::audit;
use super::problem::Problem;
use super::viewer::Viewer;
use crate::store::{self, DataFolder};

/// While csiwatch watches Nomad, it stores the end of the watch's span every ten seconds. If the
/// stored end is older than this, storing has failed.
const MAX_LAG: SignedDuration = SignedDuration::from_secs(30);

/// How many of an object's latest spans and actions are read for its page or a bug report.
pub const RECENT: u32 = 40;

/// The spans of a plugin's health over the last `period`, for the status page's strips.
pub async fn plugin_healths(
    viewer: &Viewer,
    plugin: &Ref,
    period: SignedDuration,
) -> Result<Vec<Span>, Problem> {
    let since = viewer.now().checked_sub(period).unwrap_or_default();
    let subject = plugin.clone();
    let read = move |folder: &DataFolder| store::history::healths_of(folder, &subject, since);
    let stored = viewer.site.read_store_unqueued(read).await?;
    Ok(complete_spans(viewer, plugin, stored))
}

async fn stored_spans(viewer: &Viewer, object: &Ref, limit: u32) -> Result<Vec<Span>, Problem> {
    let object = object.clone();
    let read = move |folder: &DataFolder| store::history::spans_of(folder, &object, limit);
    viewer.site.read_store(read).await
}

/// Adds to the stored spans those of a recording, which has no data folder, and extends the running
/// watch to now. The result is not yet filtered by the viewer's rights.
fn complete_spans(viewer: &Viewer, object: &Ref, mut spans: Vec<Span>) -> Vec<Span> {
    let recorded = viewer.site.recorded_history.iter();
    spans.extend(recorded.filter(|span| span.concerns(object)).cloned());
    extend_running_watch(viewer, &mut spans);
    spans
}

/// Moves the end of the running watch's span to now. Otherwise the seconds since that end was last
/// stored would show as unknown.
pub fn extend_running_watch(viewer: &Viewer, spans: &mut [Span]) {
    let Some(fresh_since) = viewer.latest.fresh_since else {
        return;
    };
    let now = viewer.now();
    let is_running_watch = |span: &Span| {
        span.condition.is_of_the_watch()
            && span.since.as_millisecond() >= fresh_since.as_millisecond()
            && span
                .until
                .is_some_and(|until| now.duration_since(until) < MAX_LAG)
    };
    let running = spans.iter_mut().filter(|span| is_running_watch(span));
    if let Some(watch) = running.max_by_key(|span| span.since) {
        watch.until = Some(now);
    }
}

/// A volume's ID can name one disk after another. This finds the part of the ID's past that belongs
/// to the disk with the external ID `disk`, or else to the latest disk.
async fn disk_history(
    viewer: &Viewer,
    object: &Ref,
    disk: Option<&str>,
) -> Result<DiskHistory, Problem> {
    if object.kind != Kind::Volume {
        return Ok(DiskHistory::default());
    }
    let key = object.key();
    let read = move |folder: &DataFolder| store::volumes::saves_of(folder, &key);
    let saves = viewer.site.read_store(read).await?;
    DiskHistory::of(&viewer.view, object, saves, disk).ok_or_else(|| {
        let detail = format!(
            "csiwatch knows of no disk {:?} that volume {:?} has had.",
            disk.unwrap_or_default(),
            object.id
        );
        Problem::new(StatusCode::NOT_FOUND, detail)
    })
}

/// The history that an object's page shows. Trouble with the data folder does not fail the page,
/// unless the page is about a former disk, of which there is nothing else to show.
pub async fn past(
    viewer: &Viewer,
    object: &Ref,
    disk: Option<&str>,
    period: Option<SignedDuration>,
) -> Result<Past, Problem> {
    let disk_history = match disk_history(viewer, object, disk).await {
        Err(problem) if disk.is_some() => return Err(problem),
        disk_history => disk_history,
    };
    // For a former disk read everything, because the latest spans may all be of later disks.
    let limit = if disk.is_some() { u32::MAX } else { RECENT };
    let has_timeline = KINDS.contains(&object.kind);
    let spans = if has_timeline {
        stored_spans(viewer, object, limit).await
    } else {
        Ok(Vec::new())
    };
    let runs = audit::runs_on(viewer, object, limit).await;
    let is_unread = disk_history.is_err() || spans.is_err() || runs.is_err();

    let object = object.clone();
    let assemble = move |viewer: &Viewer| {
        let disk_history = disk_history.unwrap_or_default();
        let spans = disk_history.spans(complete_spans(viewer, &object, spans.unwrap_or_default()));
        let runs = disk_history.runs(runs.unwrap_or_default());
        let mut chart = None;
        let mut timeline = Listing::default();
        if has_timeline {
            let now = viewer.now();
            chart = Some(domain::view::TimelineChart::of(
                &viewer.view,
                &object,
                spans.clone(),
                &runs,
                now,
                period,
            ));
            timeline = viewer.view.timeline(&object, spans, &runs, now);
        }
        Past {
            usage: usage(viewer, &object),
            io: io(viewer, &object),
            runs,
            timeline,
            chart,
            is_unread,
            former_disk: disk_history.former,
            other_disks: disk_history.others,
        }
    };
    Ok(viewer.compute(assemble).await)
}

/// The timeline of the object's latest `limit` spans and actions.
pub async fn timeline(
    viewer: &Viewer,
    object: &Ref,
    disk: Option<&str>,
    limit: u32,
) -> Result<Listing<Entry>, Problem> {
    let disk_history = disk_history(viewer, object, disk).await?;
    let runs = disk_history.runs(audit::runs_on(viewer, object, limit).await?);
    let stored = stored_spans(viewer, object, limit).await?;
    let object = object.clone();
    let assemble = move |viewer: &Viewer| {
        let spans = disk_history.spans(complete_spans(viewer, &object, stored));
        viewer.view.timeline(&object, spans, &runs, viewer.now())
    };
    Ok(viewer.compute(assemble).await)
}

/// The object's whole timeline, with a reference that has the object's name if Nomad still knows
/// it. An object that Nomad has forgotten still has a timeline.
pub async fn whole_timeline(
    viewer: &Viewer,
    object: &Ref,
    disk: Option<&str>,
) -> Result<(Ref, Listing<Entry>), Problem> {
    let timeline = timeline(viewer, object, disk, u32::MAX).await?;
    match viewer.view.find(object) {
        Some((named, _)) => Ok((named.clone(), timeline)),
        None if timeline.is_empty() => Err(Problem::absent(object, &viewer.view)),
        None => Ok((object.clone(), timeline)),
    }
}

fn is_visible_volume(viewer: &Viewer, object: &Ref) -> bool {
    object.kind == Kind::Volume && viewer.view.find(object).is_some()
}

/// How full a volume has been, oldest first.
pub fn usage(viewer: &Viewer, object: &Ref) -> Vec<Point> {
    if !is_visible_volume(viewer, object) {
        return Vec::new();
    }
    viewer
        .site
        .publisher
        .survey(|survey| Some(survey.gauges.get(&object.key())?.points()))
        .unwrap_or_default()
}

/// A volume's I/O over the last day, oldest first.
pub fn io(viewer: &Viewer, object: &Ref) -> Vec<IoPoint> {
    if !is_visible_volume(viewer, object) {
        return Vec::new();
    }
    viewer
        .site
        .publisher
        .survey(|survey| Some(survey.io_gauges.get(&object.key())?.points()))
        .unwrap_or_default()
}

/// The volumes that have left Nomad, newest first.
pub async fn departed_volumes(viewer: &Viewer) -> Result<Vec<Departed>, Problem> {
    let read = |folder: &DataFolder| store::volumes::saved_volumes(folder, u32::MAX);
    let saved = viewer.site.read_store(read).await?;
    Ok(viewer.view.departed(&saved))
}

/// Searches the present objects and the volumes that have left Nomad. If the data folder cannot be
/// read, it still searches the present objects.
pub async fn search(viewer: &Viewer, text: &str) -> Hits {
    let text = text.to_owned();
    let departed = departed_volumes(viewer).await.unwrap_or_default();
    viewer
        .compute(move |viewer| Hits::search(&viewer.view, &text, &departed))
        .await
}
