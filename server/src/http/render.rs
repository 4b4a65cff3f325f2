//! Hands a page to Leptos.

use std::sync::Arc;

use app::islands::Theme;
use app::pages::{self, Page};
use app::{Frame, Source};
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use jiff::Timestamp;
use leptos::nonce::use_nonce;
use leptos::prelude::*;
use leptos_axum::ResponseOptions;

use super::{Problem, Site, assets};

pub async fn page(
    site: &Site,
    head: Parts,
    draw: impl Fn(&Frame) -> Result<Page, Problem> + Send + Sync + 'static,
) -> Response {
    let (frame, draw) = (Arc::new(frame(site, &head)), Arc::new(draw));
    let document = move || {
        provide_context(frame.clone());
        let response = expect_context::<ResponseOptions>();
        let nonce = use_nonce().map(|nonce| nonce.to_string()).unwrap_or_default();
        let policy = format!(
            "default-src 'none'; script-src 'self' 'wasm-unsafe-eval' 'nonce-{nonce}'; style-src 'self'; img-src 'self'; \
             connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        );
        response
            .insert_header(header::CONTENT_SECURITY_POLICY, HeaderValue::from_str(&policy).expect("a nonce is base64"));
        pages::document(draw(&frame).unwrap_or_else(|problem| {
            response.set_status(problem.status);
            pages::problem(problem.title(), &problem.detail)
        }))
    };
    leptos_axum::render_app_async_with_context(|| {}, document)(Request::from_parts(head, Body::empty())).await
}

pub async fn page_with_status(
    site: &Site,
    head: Parts,
    status: StatusCode,
    draw: impl Fn() -> Page + Send + Sync + 'static,
) -> Response {
    let mut response = page(site, head, move |_| Ok(draw())).await;
    *response.status_mut() = status;
    response
}

/// It has no islands, so it needs none of the hydration data that [`page`] appends.
pub fn status_page(site: &Site, head: &Parts) -> String {
    Owner::new().with(|| {
        provide_context(Arc::new(frame(site, head)));
        pages::status::document().into_view().to_html()
    })
}

fn frame(site: &Site, head: &Parts) -> Frame {
    let latest = site.publisher.latest();
    // Trouble with the data folder must not take the dashboard down. The audit page reports it.
    let mut restorable = site.stored(|store| store.saved_volumes()).unwrap_or_default();
    restorable.retain(|saved| !latest.view.facts.volumes.contains_key(&saved.spec.key));
    Frame {
        now: latest.observed_at.filter(|_| matches!(site.source, Source::Recording)).unwrap_or_else(Timestamp::now),
        view: latest.view,
        revision: latest.revision,
        observed_at: latest.observed_at,
        trouble: latest.trouble,
        source: site.source.clone(),
        theme: theme(head).unwrap_or_default(),
        assets: assets::HASH,
        actions_off: site.actions.why_off().map(String::from),
        unfinished: site.stored(|store| store.unfinished_runs()).unwrap_or_default(),
        restorable,
    }
}

fn theme(head: &Parts) -> Option<Theme> {
    let cookies = head
        .headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|line| line.split(';'));
    cookies
        .filter_map(|cookie| cookie.trim().split_once('='))
        .find(|(name, _)| *name == Theme::COOKIE)
        .and_then(|(_, value)| Theme::named(value))
}
