//! Tells open pages of each new revision. A slow reader skips revisions, and holds up nobody.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use tokio::time::{sleep, timeout};

use super::State;

/// The revision is repeated this often, so that a page can tell silence from calm.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Each event costs a render, so a busy cluster is reported at most this often.
const SPACING: Duration = Duration::from_millis(250);

pub async fn stream(site: State) -> impl IntoResponse {
    let revisions = futures::stream::unfold((site.publisher.subscribe(), true), async |(mut published, first)| {
        if !first {
            sleep(SPACING).await;
            timeout(HEARTBEAT - SPACING, published.changed()).await.unwrap_or(Ok(())).ok()?;
        }
        let event = Event::default().event("revision").data(published.borrow_and_update().revision.to_string());
        Some((Ok::<_, Infallible>(event), (published, false)))
    });
    // nginx would otherwise hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(revisions))
}
