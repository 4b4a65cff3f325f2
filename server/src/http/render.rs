//! Hands a page to Leptos.

use std::sync::Arc;

use app::Frame;
use app::islands::Theme;
use app::pages::{self, Page};
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use domain::Access;
use leptos::nonce::use_nonce;
use leptos::prelude::*;
use leptos_axum::ResponseOptions;

use super::handlers::assets;
use super::{Problem, Site, Viewer, viewer};

pub async fn page(
    viewer: &Viewer,
    head: Parts,
    draw: impl Fn(&Frame) -> Result<Page, Problem> + Send + Sync + 'static,
) -> Response {
    let (frame, draw) = (Arc::new(frame(viewer, &head)), Arc::new(draw));
    let document = move || {
        provide_context(frame.clone());
        let response = expect_context::<ResponseOptions>();
        let nonce = use_nonce().map(|nonce| nonce.to_string()).unwrap_or_default();
        let policy = format!(
            "default-src 'none'; script-src 'self' 'wasm-unsafe-eval' 'nonce-{nonce}'; style-src 'self'; img-src 'self'; \
             connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        );
        response
            .insert_header(header::CONTENT_SECURITY_POLICY, HeaderValue::from_str(&policy).expect("a nonce is base64"));
        // The browser can then ask for the stylesheet before it has parsed anything.
        if let Ok(link) = HeaderValue::from_str(&format!("<{}>; rel=preload; as=style", frame.asset("app.css"))) {
            response.insert_header(header::LINK, link);
        }
        pages::document(draw(&frame).unwrap_or_else(|problem| {
            set_status(problem.status);
            pages::problem(problem.title(), &problem.detail)
        }))
    };
    leptos_axum::render_app_async_with_context(|| {}, document)(Request::from_parts(head, Body::empty())).await
}

/// Of the page that is being drawn.
pub fn set_status(status: StatusCode) {
    expect_context::<ResponseOptions>().set_status(status);
}

pub async fn page_with_status(
    viewer: &Viewer,
    head: Parts,
    status: StatusCode,
    draw: impl Fn() -> Page + Send + Sync + 'static,
) -> Response {
    page(viewer, head, move |_| {
        set_status(status);
        Ok(draw())
    })
    .await
}

pub async fn sign_in(site: &Arc<Site>, head: Parts, why: Problem, next: String) -> Response {
    let nobody = Viewer::anonymous(site, &head, Access::nothing());
    page_with_status(&nobody, head, why.status, move || pages::sign_in(&why.detail, &next)).await
}

/// For what has no islands, and so needs none of the hydration data that [`page`] appends.
pub fn plain<V: IntoView>(viewer: &Viewer, head: &Parts, draw: impl FnOnce() -> V) -> String {
    Owner::new().with(|| {
        provide_context(Arc::new(frame(viewer, head)));
        draw().into_view().to_html()
    })
}

fn frame(viewer: &Viewer, head: &Parts) -> Frame {
    let Viewer { site, latest, view, actor } = viewer;
    // Trouble with the data folder must not take the dashboard down. The audit page reports it.
    let saved = site.stored(|store| store.saved_volumes()).unwrap_or_default();
    let theme =
        viewer::cookies(head).find(|cookie| cookie.name() == Theme::COOKIE).and_then(|it| Theme::named(it.value()));
    let needs_sign_in = latest.has_acls == Some(true) && actor.accessor.is_none() && actor.access != Access::Everything;
    Frame {
        now: viewer.now(),
        view: view.clone(),
        revision: latest.revision,
        observed_at: latest.observed_at.filter(|_| !needs_sign_in),
        progress: latest.progress.clone(),
        trouble: latest.trouble.clone(),
        source: site.source.clone(),
        theme: theme.unwrap_or_default(),
        base_path: site.base_path.clone(),
        signed_in: actor.accessor.as_ref().map(|_| actor.name.clone()),
        needs_sign_in,
        assets: assets::HASH,
        actions_off: site.actions.why_off(),
        mutes_off: site.actions.why_no_mutes(),
        unfinished: viewer.runs(|store| store.unfinished_runs()).unwrap_or_default(),
        restorable: saved.into_iter().filter_map(|saved| view.restorable(saved)).collect(),
    }
}
