//! The error of a request. It is sent as `application/problem+json`, and `error_pages` turns it
//! into a page for a browser.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use domain::view::list::QueryError;
use domain::{Access, Kind, Ref, View};
use serde::Serialize;
use utoipa::ToSchema;

use crate::actions::Refusal;
use crate::auth::Denied;
use crate::store;
use crate::watch::Published;

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            status,
            detail: detail.to_string(),
        }
    }

    pub fn title(&self) -> &'static str {
        self.status.canonical_reason().unwrap_or("Error")
    }

    /// The 404 for an object that is not in the view. It says whether the object may still exist.
    pub fn absent(object: &Ref, view: &View) -> Self {
        let place = match object.scope() {
            Some(namespace) => format!(" in namespace {namespace:?}"),
            None => String::new(),
        };
        // A URL does not give a host volume's namespace.
        let may_be_in_a_hidden_namespace =
            object.kind == Kind::HostVolume && *view.access() != Access::Everything;
        let why = if view.is_blank() {
            "It has not read Nomad yet, so there may be one."
        } else if !view.access().reads(object) || may_be_in_a_hidden_namespace {
            "If there is one, your token may not read it."
        } else if view.stale || !view.gaps.is_empty() {
            "It cannot read all of Nomad now, so there may be one."
        } else {
            "It was removed, or Nomad collected it, or it has nothing to do with storage."
        };
        Self::new(
            StatusCode::NOT_FOUND,
            format!(
                "csiwatch knows no {} {:?}{place}. {why}",
                object.kind.noun(),
                object.id
            ),
        )
    }

    pub fn status_of(refusal: &Refusal) -> StatusCode {
        use Refusal::*;
        match refusal {
            Off(_) | NotYours => StatusCode::FORBIDDEN,
            Invalid(_) | Unconfirmed(_) => StatusCode::BAD_REQUEST,
            NoSuchPlan | NoSuchFinding => StatusCode::NOT_FOUND,
            Expired => StatusCode::GONE,
            Used | Blocked(_) | Busy(_) | Changed(_) | NotRunning | NotOpen => StatusCode::CONFLICT,
            Nomad(_) | Audit(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn not_read_yet(latest: &Published) -> Self {
        let detail = match &latest.trouble {
            Some(trouble) => trouble.what.clone(),
            None => "The first read of Nomad has not ended yet.".into(),
        };
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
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

/// Whether programs read that path, so that an error is sent as a [`Document`] and not as a page.
pub fn wants_json_errors(path: &str) -> bool {
    ["/api/", "/metrics", "/status", "/badge/"]
        .iter()
        .any(|start| path.starts_with(start))
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = serde_json::json!(Document {
            r#type: "about:blank",
            status: self.status.as_u16(),
            title: self.title(),
            detail: &self.detail
        });
        (
            self.status,
            [(header::CONTENT_TYPE, MEDIA_TYPE)],
            // `error_pages` reads the problem back from this extension.
            axum::Extension(self),
            body.to_string(),
        )
            .into_response()
    }
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("The data folder cannot be read: {error}."),
        )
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
