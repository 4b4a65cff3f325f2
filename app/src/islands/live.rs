//! Keeps an open page current, and says so when it cannot.

use futures::StreamExt;
use futures::future::{Either, select};
use gloo_net::eventsource::futures::EventSource;
use gloo_net::http::Request;
use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use web_sys::js_sys::Date;
use web_sys::{AbortSignal, Document, DomParser, Event, SupportedType};

use super::drafts::REDRAWN;
use super::morph::{morph, update_attributes};

/// The server speaks at once and then every five seconds. A proxy that buffers the stream shows as silence.
const FIRST_EVENT_MS: u32 = 2_000;
const NEXT_EVENT_MS: u32 = 7_000;
const FETCH_MS: u32 = 5_000;
const POLL_MS: u32 = 2_000;
/// Relative times ("3 min ago") age even when nothing changes.
const REDRAW_MS: f64 = 20_000.0;

/// The header by which an open page says that it has the stylesheet.
pub const REDRAW_HEADER: &str = "x-csiwatch-redraw";

#[island]
pub fn Live(events: String) -> impl IntoView {
    let lost = RwSignal::new(false);
    Effect::new(move || leptos::task::spawn_local(follow(events.clone(), lost)));
    // The stylesheet takes the colour out of every health badge while this attribute is set.
    Effect::new(move || {
        let _ = document()
            .document_element()
            .map(|root| root.toggle_attribute_with_force("data-lost", lost.get()));
        if lost.get() {
            document().set_title("Storage health is unknown · csiwatch");
        }
    });
    view! {
        <div role="alert">
            <Show when=move || lost.get()>
                <p class="lost">
                    <strong>"Lost contact with csiwatch. "</strong>
                    "Health is unknown: this page shows the last view it received. Trying again every 2 seconds."
                </p>
            </Show>
        </div>
    }
}

async fn follow(events: String, lost: RwSignal<bool>) {
    loop {
        // Browsers allow six connections to a host, so a hidden tab gives its stream up. Its title is still read.
        let mut drawn_at = Date::now();
        while document().hidden() {
            TimeoutFuture::new(250).await;
            if Date::now() - drawn_at > REDRAW_MS {
                lost.set(redraw().await.is_none());
                drawn_at = Date::now();
            }
        }
        listen(&events, lost).await;
        lost.set(redraw().await.is_none());
        TimeoutFuture::new(POLL_MS).await;
    }
}

/// Redraws at each new revision, until the stream breaks, falls silent or is not needed.
async fn listen(events: &str, lost: RwSignal<bool>) -> Option<()> {
    let mut source = EventSource::new(events).ok()?;
    let mut revisions = source.subscribe("revision").ok()?.ready_chunks(64);
    let (mut patience, mut drawn_at) = (FIRST_EVENT_MS, Date::now());
    while !document().hidden() {
        let Either::Left((batch, _)) = select(revisions.next(), TimeoutFuture::new(patience)).await
        else {
            break;
        };
        let latest = batch?.pop()?.ok()?.1.data().as_string();
        let shown = document()
            .get_element_by_id("page")?
            .get_attribute("data-revision");
        if latest != shown || lost.get_untracked() || Date::now() - drawn_at > REDRAW_MS {
            redraw().await?;
            drawn_at = Date::now();
        }
        lost.set(false);
        patience = NEXT_EVENT_MS;
    }
    Some(())
}

pub(super) async fn fetch_page(url: &str) -> Option<Document> {
    let deadline = AbortSignal::timeout_with_u32(FETCH_MS);
    let reply = Request::get(url)
        .header(REDRAW_HEADER, "1")
        .abort_signal(Some(&deadline))
        .send()
        .await
        .ok()?;
    DomParser::new()
        .ok()?
        .parse_from_string(&reply.text().await.ok()?, SupportedType::TextHtml)
        .ok()
}

async fn redraw() -> Option<()> {
    let location = window().location();
    // A page that answered a form has no address of its own to fetch, and names one.
    let url = document()
        .get_element_by_id("page")?
        .get_attribute("data-url")
        .or(location.href().ok())?;
    let fresh = fetch_page(&url).await?;
    // A proxy's error page has no such element, and counts as lost contact.
    let (old, new) = (
        document().get_element_by_id("page")?,
        fresh.get_element_by_id("page")?,
    );
    if old.get_attribute("data-assets") != new.get_attribute("data-assets") {
        // csiwatch was upgraded, and the new markup needs the new stylesheet.
        return if url.starts_with('/') {
            location.replace(&url)
        } else {
            location.reload()
        }
        .ok();
    }
    update_attributes(&old, &new);
    morph(&old, &new);
    window().dispatch_event(&Event::new(REDRAWN).ok()?).ok()?;
    if !document()
        .get_element_by_id("main")?
        .has_attribute("data-keep")
    {
        document().set_title(&fresh.title());
    }
    Some(())
}
