//! Errors: `application/problem+json` for the API, and a page for a browser.

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use domain::list::QueryError;
use domain::{Ref, View};
use serde::Serialize;
use utoipa::ToSchema;

use super::{State, Viewer, render};
use crate::actions::Refusal;
use crate::auth::Denied;
use crate::store;

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string() }
    }

    pub fn title(&self) -> &'static str {
        self.status.canonical_reason().unwrap_or("Error")
    }

    pub fn absent(object: &Ref, view: &View) -> Self {
        let place = object.scope().map(|namespace| format!(" in namespace {namespace:?}")).unwrap_or_default();
        let why = if view.is_blank() {
            "It has not read Nomad yet, so there may be one."
        } else if !view.access().reads(object) {
            "If there is one, your token may not read it."
        } else if view.stale || !view.facts.gaps.is_empty() {
            "It cannot read all of Nomad now, so there may be one."
        } else {
            "It was removed, or Nomad collected it, or it has nothing to do with CSI."
        };
        Self::new(StatusCode::NOT_FOUND, format!("csiwatch knows no {} {:?}{place}. {why}", object.kind, object.id))
    }

    pub fn status_of(refusal: &Refusal) -> StatusCode {
        use Refusal::*;
        match refusal {
            Off(_) | NotYours => StatusCode::FORBIDDEN,
            Invalid(_) | Unconfirmed(_) => StatusCode::BAD_REQUEST,
            NoSuchPlan | NoSuchFinding => StatusCode::NOT_FOUND,
            Expired => StatusCode::GONE,
            Used | Blocked(_) | Busy(_) | Changed(_) | NotRunning => StatusCode::CONFLICT,
            Nomad(_) | Audit(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn no_finding() -> Self {
        Self::new(StatusCode::NOT_FOUND, Refusal::NoSuchFinding)
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct Document<'a> {
    r#type: &'a str,
    status: u16,
    title: &'a str,
    /// The cause, and what to do about it.
    detail: &'a str,
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = serde_json::json!(Document {
            r#type: "about:blank",
            status: self.status.as_u16(),
            title: self.title(),
            detail: &self.detail
        });
        (self.status, [(header::CONTENT_TYPE, MEDIA_TYPE)], axum::Extension(self), body.to_string()).into_response()
    }
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("The data folder cannot be read: {error}."))
    }
}

impl From<Denied> for Problem {
    fn from(denied: Denied) -> Self {
        let status = match denied {
            Denied::NoToken | Denied::BadToken => StatusCode::UNAUTHORIZED,
            Denied::Throttled => StatusCode::TOO_MANY_REQUESTS,
            Denied::Unverified(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, denied)
    }
}

/// Gives every error, axum's own included, the form that its reader expects.
pub async fn present(site: State, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let response = next.run(Request::from_parts(head.clone(), body)).await;
    let is_page =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    if response.status().as_u16() < 400 || is_page {
        return response;
    }
    let problem = match (response.extensions().get::<Problem>().cloned(), response.status()) {
        (Some(problem), _) => problem,
        (None, status @ StatusCode::NOT_FOUND) => {
            Problem::new(status, format!("There is nothing at {}.", head.uri.path()))
        }
        (None, status @ StatusCode::METHOD_NOT_ALLOWED) => {
            Problem::new(status, format!("{} does not take {}.", head.uri.path(), head.method))
        }
        (None, status) => {
            let text = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
            Problem::new(
                if status == StatusCode::UNPROCESSABLE_ENTITY { StatusCode::BAD_REQUEST } else { status },
                String::from_utf8_lossy(&text),
            )
        }
    };
    if ["/api/", "/metrics", "/status", "/badge/"].iter().any(|start| head.uri.path().starts_with(start)) {
        return problem.into_response();
    }
    match Viewer::of(&site, &head).await {
        Ok(viewer) => render::page(&viewer, head, move |_| Err(problem.clone())).await,
        Err(denied) => {
            let next =
                head.uri.path_and_query().filter(|_| head.method.is_safe()).map_or("/".into(), ToString::to_string);
            render::sign_in(&site, head, denied, next).await
        }
    }
}
