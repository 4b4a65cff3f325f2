//! The event stream, which tells open pages of each new revision. A slow client skips revisions,
//! and so holds up nobody.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::http::site::Site;
use crate::http::viewer::Viewer;
use crate::watch::Published;

/// The revision is repeated this often, so that a page can tell a lost connection from a calm
/// cluster.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Each event makes every open page render again, so events are at least this far apart.
const MIN_INTERVAL: Duration = Duration::from_millis(250);

pub async fn stream(viewer: Viewer, head: Parts) -> impl IntoResponse {
    let subscriber = Subscriber {
        published: viewer.site.publisher.subscribe(),
        site: viewer.site,
        head,
        has_sent_any: false,
    };
    let events = futures::stream::unfold(subscriber, async |mut subscriber| {
        let event = subscriber.next_event().await?;
        Some((Ok::<_, Infallible>(event), subscriber))
    });
    // Without this header, nginx would buffer the events.
    ([("x-accel-buffering", "no")], Sse::new(events))
}

struct Subscriber {
    published: watch::Receiver<Published>,
    site: Arc<Site>,
    head: Parts,
    has_sent_any: bool,
}

impl Subscriber {
    /// Waits for the next revision or heartbeat. `None` ends the stream.
    async fn next_event(&mut self) -> Option<Event> {
        if self.has_sent_any {
            sleep(MIN_INTERVAL).await;
            let change = timeout(HEARTBEAT - MIN_INTERVAL, self.published.changed()).await;
            if let Ok(Err(_publisher_is_gone)) = change {
                return None;
            }
            // Check the token again, so that a revoked token loses the stream too.
            Viewer::authenticate(&self.site, &self.head).await.ok()?;
        }
        self.has_sent_any = true;
        let revision = self.published.borrow_and_update().revision;
        Some(
            Event::default()
                .event("revision")
                .data(revision.to_string()),
        )
    }
}
