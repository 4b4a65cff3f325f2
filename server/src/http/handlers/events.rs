//! Tells open pages of each new revision. A slow reader skips revisions, and holds up nobody.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use tokio::time::{sleep, timeout};

use crate::http::viewer::Viewer;

/// The revision is repeated this often, so that a page can tell silence from calm.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Each event costs a render, so a busy cluster is reported at most this often.
const SPACING: Duration = Duration::from_millis(250);

pub async fn stream(viewer: Viewer, head: Parts) -> impl IntoResponse {
    let start = (viewer.site.publisher.subscribe(), viewer.site, head, true);
    let revisions = futures::stream::unfold(start, async |(mut published, site, head, first)| {
        if !first {
            sleep(SPACING).await;
            timeout(HEARTBEAT - SPACING, published.changed())
                .await
                .unwrap_or(Ok(()))
                .ok()?;
            // A revoked token loses the stream too.
            Viewer::admit(&site, &head).await.ok()?;
        }
        let event = Event::default()
            .event("revision")
            .data(published.borrow_and_update().revision.to_string());
        Some((Ok::<_, Infallible>(event), (published, site, head, false)))
    });
    // nginx would otherwise hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(revisions))
}
