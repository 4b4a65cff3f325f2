use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::problem::{Problem, is_for_a_program};
use super::site::State;
use super::viewer::Viewer;
use super::{framed, render};

pub const MOST_REQUEST_BYTES: usize = 64 << 10;

/// Gives every error, axum's own included, the form that its reader expects.
pub async fn present(site: State, request: Request, next: Next) -> Response {
    let (head, mut body) = request.into_parts();
    let mut typed = None;
    if head.method == Method::POST
        && !is_for_a_program(head.uri.path())
        && head.uri.path() != crate::probe::PATH
    {
        let Ok(form) = to_bytes(body, MOST_REQUEST_BYTES).await else {
            return Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "That form is larger than 64 KiB.",
            )
            .into_response();
        };
        (typed, body) = (prose_in(&form), form.into());
    }
    let response = next.run(Request::from_parts(head.clone(), body)).await;
    if let Some(framed) = response
        .extensions()
        .get()
        .and_then(|problem| framed::problem(&site, &head, problem))
    {
        return framed;
    }
    let is_page = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let is_for_a_program = is_for_a_program(head.uri.path());
    if response.status().as_u16() < 400
        || is_page
        || is_for_a_program && response.extensions().get::<Problem>().is_some()
    {
        return response;
    }
    let problem = match (
        response.extensions().get::<Problem>().cloned(),
        response.status(),
    ) {
        (Some(problem), _) => problem,
        (None, status @ StatusCode::NOT_FOUND) => {
            Problem::new(status, format!("There is nothing at {}.", head.uri.path()))
        }
        (None, status @ StatusCode::METHOD_NOT_ALLOWED) => Problem::new(
            status,
            format!("{} does not take {}.", head.uri.path(), head.method),
        ),
        (None, status) => {
            let text = to_bytes(response.into_body(), 4096)
                .await
                .unwrap_or_default();
            Problem::new(
                if status == StatusCode::UNPROCESSABLE_ENTITY {
                    StatusCode::BAD_REQUEST
                } else {
                    status
                },
                String::from_utf8_lossy(&text),
            )
        }
    };
    if is_for_a_program {
        return problem.into_response();
    }
    // A form that is turned down gives back what was written in it, also where no script has kept that.
    let with_typed = |problem: Problem| match &typed {
        Some(typed) => Problem {
            detail: format!("{} You had written: {typed}", problem.detail),
            ..problem
        },
        None => problem,
    };
    match Viewer::of(&site, &head).await {
        Ok(viewer) => {
            let problem = with_typed(problem);
            render::page(&viewer, head, move |_| Err(problem.clone())).await
        }
        Err(denied) => {
            let next = way_back(&head, &site.base_path).unwrap_or("/".into());
            render::sign_in(&site, head, with_typed(denied), next).await
        }
    }
}

/// A note or a reason. No other field is given back, since some hold secrets.
fn prose_in(form: &[u8]) -> Option<String> {
    let mut fields = url::form_urlencoded::parse(form);
    let (_, prose) =
        fields.find(|(name, value)| ["text", "reason"].contains(&&**name) && !value.is_empty())?;
    Some(prose.into_owned())
}

/// The page that was asked for, or the one that a form was on.
fn way_back(head: &Parts, base_path: &str) -> Option<String> {
    if head.method.is_safe() {
        return head.uri.path_and_query().map(ToString::to_string);
    }
    let referrer: Uri = head
        .headers
        .get(header::REFERER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    referrer
        .path_and_query()?
        .as_str()
        .strip_prefix(base_path)
        .map(String::from)
}
