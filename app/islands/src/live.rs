//! Keeps an open page current, and says so when it cannot.

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use gloo_net::eventsource::futures::EventSource;
use gloo_net::http::Request;
use gloo_timers::future::TimeoutFuture;
use wasm_bindgen_futures::spawn_local;
use web_sys::js_sys::Date;
use web_sys::{AbortSignal, Document, DomParser, Event, SupportedType};

use crate::dom::{document, find, window};
use crate::morph::{morph, update_attributes};

/// The server speaks at once and then every five seconds. A proxy that buffers the stream shows as silence.
const FIRST_EVENT_MS: u32 = 2_000;
const NEXT_EVENT_MS: u32 = 7_000;
const FETCH_MS: u32 = 5_000;
const POLL_MS: u32 = 2_000;
/// Relative times ("3 min ago") age even when nothing changes.
const REDRAW_MS: f64 = 20_000.0;

/// The header by which an open page says that it has the stylesheet.
pub const REDRAW_HEADER: &str = "x-csiwatch-redraw";

/// The event by which a live update tells the other islands that it has changed the page.
pub const REDRAWN: &str = "csiwatch-redrawn";

const LOST_NOTICE: &str = "<p class=\"lost\"><strong>Lost contact with csiwatch. </strong>\
    Health is unknown: this page shows the last view it received. Trying again every 2 seconds.</p>";

pub fn start() {
    // A recording and the sign-in page have no such element, because they never change.
    if let Some(events_url) = find("#live").and_then(|live| live.get_attribute("data-events")) {
        spawn_local(follow(events_url));
    }
}

async fn follow(events_url: String) {
    loop {
        poll_while_hidden().await;
        redraw_at_each_revision(&events_url).await;
        set_lost(redraw().await.is_none());
        TimeoutFuture::new(POLL_MS).await;
    }
}

/// Browsers allow six connections to a host, so a hidden tab gives its stream up. People still read its title.
async fn poll_while_hidden() {
    let mut drawn_at = Date::now();
    while document().hidden() {
        TimeoutFuture::new(250).await;
        if Date::now() - drawn_at > REDRAW_MS {
            set_lost(redraw().await.is_none());
            drawn_at = Date::now();
        }
    }
}

/// Returns when the stream breaks or falls silent, or the tab is hidden.
async fn redraw_at_each_revision(events_url: &str) -> Option<()> {
    let mut source = EventSource::new(events_url).ok()?;
    let mut revisions = source.subscribe("revision").ok()?.ready_chunks(64);
    let mut timeout = FIRST_EVENT_MS;
    let mut drawn_at = Date::now();
    while !document().hidden() {
        let Either::Left((batch, _)) = select(revisions.next(), TimeoutFuture::new(timeout)).await
        else {
            break;
        };
        let (_, message) = batch?.pop()?.ok()?;
        let latest = message.data().as_string();
        let shown = find("#page")?.get_attribute("data-revision");
        if latest != shown || is_lost() || Date::now() - drawn_at > REDRAW_MS {
            redraw().await?;
            drawn_at = Date::now();
        }
        set_lost(false);
        timeout = NEXT_EVENT_MS;
    }
    Some(())
}

fn is_lost() -> bool {
    find("html[data-lost]").is_some()
}

fn set_lost(lost: bool) {
    if lost {
        document().set_title("Storage health is unknown · csiwatch");
    }
    // A screen reader would read the notice out again each time that it is set.
    if lost == is_lost() {
        return;
    }
    if let (Some(root), Some(notice)) = (find("html"), find("#live")) {
        // The stylesheet takes the colour out of every health badge while this attribute is set.
        let _ = root.toggle_attribute_with_force("data-lost", lost);
        notice.set_inner_html(if lost { LOST_NOTICE } else { "" });
    }
}

pub async fn fetch_page(url: &str) -> Option<Document> {
    let deadline = AbortSignal::timeout_with_u32(FETCH_MS);
    let request = Request::get(url)
        .header(REDRAW_HEADER, "1")
        .abort_signal(Some(&deadline));
    let html = request.send().await.ok()?.text().await.ok()?;
    let parser = DomParser::new().ok()?;
    parser
        .parse_from_string(&html, SupportedType::TextHtml)
        .ok()
}

/// Fetches the page again and patches it. `None` means that contact is lost.
async fn redraw() -> Option<()> {
    let location = window().location();
    // A page that answered a form has no address of its own to fetch, and names one.
    let own_url = find("#page")?.get_attribute("data-url");
    let url = own_url.clone().or(location.href().ok())?;
    let fresh = fetch_page(&url).await?;
    let old = find("#page")?;
    // A proxy's error page has no such element, and counts as lost contact.
    let new = fresh.get_element_by_id("page")?;
    if old.get_attribute("data-assets") != new.get_attribute("data-assets") {
        // csiwatch was upgraded, and the new markup needs the new stylesheet.
        return match own_url {
            Some(url) => location.replace(&url).ok(),
            None => location.reload().ok(),
        };
    }
    update_attributes(&old, &new);
    morph(&old, &new);
    window().dispatch_event(&Event::new(REDRAWN).ok()?).ok()?;
    if !find("#main")?.has_attribute("data-keep") {
        document().set_title(&fresh.title());
    }
    Some(())
}
