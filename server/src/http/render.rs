//! Hands a page to Leptos.

use std::sync::Arc;

use app::Frame;
use app::islands::{REDRAW_HEADER, Theme};
use app::pages::{self, Page};
use axum::body::Body;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum_extra::extract::CookieJar;
use domain::{Access, Kind, Ref};
use leptos::nonce::use_nonce;
use leptos::prelude::*;
use leptos_axum::ResponseOptions;

use super::assets;
use super::problem::Problem;
use super::site::Site;
use super::viewer::Viewer;
use crate::lanes::Lane;
use crate::store::DataFolder;

/// Of the volumes that have left Nomad, every page knows this many, to link to them.
const RECENT_DEPARTURES: u32 = 20;

pub async fn page(
    viewer: &Viewer,
    head: Parts,
    draw: impl Fn(&Frame) -> Result<Page, Problem> + Send + Sync + 'static,
) -> Response {
    page_about(viewer, head, None, draw).await
}

/// `subject` may have left Nomad long ago.
pub async fn page_about(
    viewer: &Viewer,
    head: Parts,
    subject: Option<&Ref>,
    draw: impl Fn(&Frame) -> Result<Page, Problem> + Send + Sync + 'static,
) -> Response {
    let (frame, draw) = (
        Arc::new(frame(viewer, &head, subject).await),
        Arc::new(draw),
    );
    let document = move || {
        provide_context(frame.clone());
        let response = expect_context::<ResponseOptions>();
        let nonce = use_nonce()
            .map(|nonce| nonce.to_string())
            .unwrap_or_default();
        let policy = format!(
            "default-src 'none'; script-src 'self' 'wasm-unsafe-eval' 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
             img-src 'self'; connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        );
        response.insert_header(
            header::CONTENT_SECURITY_POLICY,
            HeaderValue::from_str(&policy).expect("a nonce is base64"),
        );
        pages::document(draw(&frame).unwrap_or_else(|problem| {
            set_status(problem.status);
            pages::problem(problem.title(), &problem.detail)
        }))
    };
    let drawn = Lane::Pages.run(async move {
        let render = leptos_axum::render_app_async_with_context(|| {}, document);
        let (head, body) = render(Request::from_parts(head, Body::empty()))
            .await
            .into_parts();
        (
            head,
            to_bytes(body, usize::MAX)
                .await
                .expect("a page is drawn into memory"),
        )
    });
    let (head, html) = drawn.await;
    Response::from_parts(head, html.into())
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
    let nobody = Viewer::anonymous(site, &head, Access::nothing()).await;
    let methods = match &site.auth {
        Some(auth) => auth.providers.methods().await,
        None => Vec::new(),
    };
    page_with_status(&nobody, head, why.status, move || {
        pages::sign_in(&why.detail, &next, &methods)
    })
    .await
}

/// For what has no islands, and so needs none of the hydration data that [`page`] appends.
pub async fn plain<V: IntoView>(
    viewer: &Viewer,
    head: &Parts,
    draw: impl FnOnce() -> V + Send + 'static,
) -> String {
    let frame = Arc::new(bare_frame(viewer, head));
    let in_frame = || {
        provide_context(frame);
        draw().into_view().to_html()
    };
    Lane::Status
        .run(async { Owner::new().with(in_frame) })
        .await
}

async fn frame(viewer: &Viewer, head: &Parts, subject: Option<&Ref>) -> Frame {
    // Trouble with the data folder must not take the dashboard down. The audit page reports it.
    let gone = subject
        .filter(|it| it.kind == Kind::Volume && viewer.view.find(it).is_none())
        .map(Ref::key);
    let read = |folder: &DataFolder| {
        let mut saved = folder.saved_volumes(RECENT_DEPARTURES).unwrap_or_default();
        saved.extend(gone.and_then(|key| folder.saved_volume(&key).ok()?));
        Ok((folder.unfinished_runs().unwrap_or_default(), saved))
    };
    let (unfinished, saved) = viewer.site.stored(read).await.unwrap_or_default();
    let has_buttons =
        viewer.site.actions.why_off().is_none() || viewer.site.actions.why_no_mutes().is_none();
    let refused_rights = match viewer
        .site
        .auth
        .as_ref()
        .filter(|_| !viewer.view.stale && has_buttons)
    {
        Some(auth) => auth.write_rights.refused(&viewer.actor).await,
        None => Default::default(),
    };
    Frame {
        refused_rights,
        unfinished: unfinished
            .into_iter()
            .filter_map(|run| viewer.view.run(run))
            .collect(),
        restorable: saved
            .into_iter()
            .filter_map(|saved| viewer.view.restorable(saved))
            .collect(),
        ..bare_frame(viewer, head)
    }
}

/// Without what the data folder has.
fn bare_frame(viewer: &Viewer, head: &Parts) -> Frame {
    let Viewer {
        site,
        latest,
        view,
        actor,
        ..
    } = viewer;
    let theme = CookieJar::from_headers(&head.headers)
        .get(Theme::COOKIE)
        .and_then(|it| Theme::named(it.value()));
    let needs_sign_in = latest.has_acls == Some(true)
        && actor.accessor.is_none()
        && actor.access != Access::Everything;
    Frame {
        now: viewer.now(),
        view: view.clone(),
        revision: latest.revision,
        path: head.uri.path().into(),
        query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect(),
        observed_at: latest.observed_at.filter(|_| !needs_sign_in),
        progress: if needs_sign_in {
            String::new()
        } else {
            latest.progress.clone()
        },
        trouble: latest.trouble.clone(),
        skew: latest.skew.clone().filter(|_| !needs_sign_in),
        folder_trouble: site.folder_trouble().filter(|_| !needs_sign_in),
        has_webhook: site.desk.has_webhook(),
        webhook_trouble: site.desk.trouble().filter(|_| !needs_sign_in),
        source: site.source.clone(),
        theme: theme.unwrap_or_default(),
        base_path: site.base_path.clone(),
        signed_in: actor.accessor.as_ref().map(|_| actor.name.clone()),
        needs_sign_in,
        assets: assets::HASH,
        stylesheet: (!head.headers.contains_key(REDRAW_HEADER)).then_some(assets::STYLESHEET),
        actions_off: site.actions.why_off(),
        mutes_off: site.actions.why_no_mutes(),
        answers_a_form: !head.method.is_safe(),
        refused_rights: Default::default(),
        unfinished: Vec::new(),
        restorable: Vec::new(),
    }
}
