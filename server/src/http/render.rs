//! Renders a page with Leptos, inside the `Frame` that every page shares.

use std::collections::HashSet;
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
use domain::{Access, Kind, Ref, WriteRight};
use futures::future::BoxFuture;
use leptos::nonce::use_nonce;
use leptos::prelude::*;
use leptos_axum::ResponseOptions;

use super::assets;
use super::problem::Problem;
use super::site::Site;
use super::viewer::Viewer;
use crate::store::{self, DataFolder};
use crate::thread_pool::ThreadPool;

/// Every page is told of this many of the volumes that left Nomad last, so that it can link to
/// them.
const RECENT_DEPARTURES: u32 = 20;

/// Draws the content of a page. It is a trait object, because Leptos's renderer is large and would
/// otherwise be compiled once for each page.
type Draw = Arc<dyn Fn(&Frame) -> Result<Page, Problem> + Send + Sync>;

pub async fn page(
    viewer: &Viewer,
    head: Parts,
    draw: impl Fn(&Frame) -> Result<Page, Problem> + Send + Sync + 'static,
) -> Response {
    render(viewer, head, None, Arc::new(draw)).await
}

/// Renders the page of one object. If that is a volume which has left Nomad, however long ago, the
/// frame has its saved spec.
pub async fn page_about(
    viewer: &Viewer,
    head: Parts,
    subject: &Ref,
    draw: impl Fn(&Frame) -> Result<Page, Problem> + Send + Sync + 'static,
) -> Response {
    render(viewer, head, Some(subject), Arc::new(draw)).await
}

/// The future is boxed, so that its code is not copied into every handler.
fn render<'a>(
    viewer: &'a Viewer,
    head: Parts,
    subject: Option<&'a Ref>,
    draw: Draw,
) -> BoxFuture<'a, Response> {
    Box::pin(async move {
        let frame = Arc::new(frame(viewer, &head, subject).await);
        ThreadPool::Pages
            .run(render_to_memory(head, frame, draw))
            .await
    })
}

async fn render_to_memory(head: Parts, frame: Arc<Frame>, draw: Draw) -> Response {
    let document = move || {
        provide_context(frame.clone());
        set_content_security_policy();
        let page = draw(&frame).unwrap_or_else(|problem| {
            set_status(problem.status);
            pages::problem(problem.title(), &problem.detail)
        });
        pages::document(page)
    };
    let handler = leptos_axum::render_app_async_with_context(|| {}, document);
    let response = handler(Request::from_parts(head, Body::empty())).await;
    // Leptos renders as the body is read, so read it here, on the pool's thread.
    let (head, body) = response.into_parts();
    let html = to_bytes(body, usize::MAX).await;
    let html = html.expect("a page is rendered into memory");
    let html = app::without_markers(&String::from_utf8_lossy(&html));
    Response::from_parts(head, html.into())
}

fn set_content_security_policy() {
    let nonce = use_nonce().map(|it| it.to_string()).unwrap_or_default();
    let policy = format!(
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval' 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         img-src 'self'; connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    let policy = HeaderValue::from_str(&policy).expect("a nonce is base64");
    expect_context::<ResponseOptions>().insert_header(header::CONTENT_SECURITY_POLICY, policy);
}

/// Sets the HTTP status of the page that is being rendered.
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

/// Renders the sign-in page. `why` is the reason for showing it, and `next` is the route to go to
/// afterwards.
pub async fn sign_in(site: &Arc<Site>, head: Parts, why: Problem, next: String) -> Response {
    let nobody = Viewer::anonymous(site, &head, Access::nothing()).await;
    let methods = match &site.auth {
        Some(auth) => auth.oidc.methods().await,
        None => Vec::new(),
    };
    page_with_status(&nobody, head, why.status, move || {
        pages::sign_in(&why.detail, &next, &methods)
    })
    .await
}

/// Renders the status page or a badge. They have no islands, so they need none of the hydration
/// data that [`page`] appends.
pub async fn without_islands<V: IntoView>(
    viewer: &Viewer,
    head: &Parts,
    draw: impl FnOnce() -> V + Send + 'static,
) -> String {
    let frame = Arc::new(bare_frame(viewer, head));
    let in_frame = || {
        provide_context(frame);
        app::without_markers(&draw().into_view().to_html())
    };
    ThreadPool::Status
        .run(async { Owner::new().with(in_frame) })
        .await
}

async fn frame(viewer: &Viewer, head: &Parts, subject: Option<&Ref>) -> Frame {
    let departed_subject = subject
        .filter(|it| it.kind == Kind::Volume && viewer.view.find(it).is_none())
        .map(Ref::key);
    // Errors are ignored, because trouble with the data folder must not take the dashboard down.
    // The audit page reports that trouble.
    let read = |folder: &DataFolder| {
        let mut saved =
            store::volumes::saved_volumes(folder, RECENT_DEPARTURES).unwrap_or_default();
        if let Some(key) = departed_subject
            && let Ok(Some(volume)) = store::volumes::saved_volume(folder, &key)
        {
            saved.push(volume);
        }
        Ok((
            store::audit::unfinished_runs(folder).unwrap_or_default(),
            saved,
        ))
    };
    let (unfinished, saved) = viewer.site.read_store(read).await.unwrap_or_default();
    Frame {
        refused_rights: refused_rights(viewer).await,
        unfinished: viewer.visible_runs(unfinished),
        restorable: saved
            .into_iter()
            .filter_map(|saved| viewer.view.restorable(saved))
            .collect(),
        ..bare_frame(viewer, head)
    }
}

/// The write rights that the viewer lacks, so that the page can disable their buttons. Nomad is not
/// asked while it seems to be away, or if no page has buttons.
async fn refused_rights(viewer: &Viewer) -> HashSet<WriteRight> {
    let actions = &viewer.site.actions;
    let has_buttons = actions.why_off().is_none() || actions.why_no_mutes().is_none();
    match &viewer.site.auth {
        Some(auth) if has_buttons && !viewer.view.stale => {
            auth.write_rights.refused(&viewer.actor).await
        }
        _ => HashSet::new(),
    }
}

/// The part of the frame that needs neither the data folder nor Nomad.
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
    let mut frame = Frame {
        now: viewer.now(),
        view: view.clone(),
        revision: latest.revision,
        path: head.uri.path().into(),
        query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect(),
        observed_at: latest.observed_at,
        progress: latest.progress.clone(),
        trouble: latest.trouble.clone(),
        skew: latest.skew.clone(),
        folder_trouble: site.folder_trouble(),
        has_webhook: site.alerts.has_webhook(),
        webhook_trouble: site.alerts.trouble(),
        source: site.source.clone(),
        theme: theme.unwrap_or_default(),
        base_path: site.base_path.clone(),
        signed_in: actor.accessor.as_ref().map(|_| actor.name.clone()),
        needs_sign_in,
        assets: assets::HASH,
        stylesheet: None,
        actions_off: site.actions.why_off(),
        mutes_off: site.actions.why_no_mutes(),
        answers_a_form: !head.method.is_safe(),
        refused_rights: Default::default(),
        unfinished: Vec::new(),
        restorable: Vec::new(),
    };
    // A tab that asks for a redraw already has the stylesheet.
    if !head.headers.contains_key(REDRAW_HEADER) {
        frame.stylesheet = Some(assets::STYLESHEET);
    }
    // Someone who has not signed in is not told how the cluster and the dashboard are doing.
    if needs_sign_in {
        frame.observed_at = None;
        frame.progress.clear();
        frame.skew = None;
        frame.folder_trouble = None;
        frame.webhook_trouble = None;
    }
    frame
}
