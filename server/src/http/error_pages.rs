//! Gives every error, including those that axum makes, the form that its reader expects: a JSON
//! problem for a program, and a page for a browser.

use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::problem::{Problem, wants_json_errors};
use super::site::{Site, State};
use super::viewer::Viewer;
use super::{iframe, render};

pub const MAX_REQUEST_BYTES: usize = 64 << 10;
/// How much is read of an error message that axum made.
const MAX_MESSAGE_BYTES: usize = 4096;

pub async fn middleware(site: State, request: Request, next: Next) -> Response {
    let (head, mut body) = request.into_parts();
    let mut draft = None;
    if is_form_post(&head) {
        let form = match read_form(body).await {
            Ok(form) => form,
            Err(problem) => return problem.into_response(),
        };
        draft = draft_in(&form);
        body = form.into();
    }
    let response = next.run(Request::from_parts(head.clone(), body)).await;

    let problem = response.extensions().get::<Problem>().cloned();
    if let Some(problem) = &problem
        && let Some(page) = iframe::problem(&site, &head, problem)
    {
        return page;
    }
    if response.status().as_u16() < 400 || is_html(&response) {
        return response;
    }
    match (problem, wants_json_errors(head.uri.path())) {
        (Some(_), true) => response,
        (None, true) => problem_of_rejection(&head, response).await.into_response(),
        (Some(problem), false) => error_page(&site, head, problem, draft).await,
        (None, false) => {
            let problem = problem_of_rejection(&head, response).await;
            error_page(&site, head, problem, draft).await
        }
    }
}

async fn read_form(body: Body) -> Result<Bytes, Problem> {
    let mut request = Request::new(body);
    DefaultBodyLimit::max(MAX_REQUEST_BYTES).apply(&mut request);
    Bytes::from_request(request, &()).await.map_err(|refusal| {
        let detail = match refusal.status() {
            StatusCode::PAYLOAD_TOO_LARGE => "That form is larger than 64 KiB.",
            _ => "That form did not arrive whole, so nothing was done. Send it again.",
        };
        Problem::new(refusal.status(), detail)
    })
}

fn is_form_post(head: &Parts) -> bool {
    let path = head.uri.path();
    let has_its_own_limit = [crate::probe::PATH, app::pages::job_check::PATH].contains(&path);
    head.method == Method::POST && !wants_json_errors(path) && !has_its_own_limit
}

fn is_html(response: &Response) -> bool {
    let content_type = response.headers().get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/html"))
}

/// Describes an error response that axum made, because no route matched or an extractor failed.
async fn problem_of_rejection(head: &Parts, response: Response) -> Problem {
    let path = head.uri.path();
    let status = match response.status() {
        StatusCode::UNPROCESSABLE_ENTITY => StatusCode::BAD_REQUEST,
        status => status,
    };
    let detail = match status {
        StatusCode::NOT_FOUND => format!("There is nothing at {path}."),
        StatusCode::METHOD_NOT_ALLOWED => format!("{path} does not take {}.", head.method),
        _ => {
            let message = to_bytes(response.into_body(), MAX_MESSAGE_BYTES).await;
            String::from_utf8_lossy(&message.unwrap_or_default()).into_owned()
        }
    };
    Problem::new(status, detail)
}

/// Renders the problem, or the sign-in page if the viewer is not signed in.
async fn error_page(
    site: &Arc<Site>,
    head: Parts,
    problem: Problem,
    draft: Option<String>,
) -> Response {
    match Viewer::of(site, &head).await {
        Ok(viewer) => {
            let problem = with_draft(problem, draft);
            render::page(&viewer, head, move |_| Err(problem.clone())).await
        }
        Err(denied) => {
            let next = route_to_return_to(&head, &site.base_path).unwrap_or("/".into());
            render::sign_in(site, head, with_draft(denied, draft), next).await
        }
    }
}

/// The note or the reason that was written in a form. No other field is shown again, because some
/// hold secrets.
fn draft_in(form: &[u8]) -> Option<String> {
    for (name, value) in url::form_urlencoded::parse(form) {
        if matches!(&*name, "text" | "reason") && !value.is_empty() {
            return Some(value.into_owned());
        }
    }
    None
}

/// Adds what the viewer had written to the error, so that it is not lost in a browser without
/// JavaScript.
fn with_draft(mut problem: Problem, draft: Option<String>) -> Problem {
    if let Some(draft) = draft {
        problem.detail += &format!(" You had written: {draft}");
    }
    problem
}

/// Where to go after signing in: the page that was asked for, or the page that a form was on.
fn route_to_return_to(head: &Parts, base_path: &str) -> Option<String> {
    if head.method.is_safe() {
        return head.uri.path_and_query().map(ToString::to_string);
    }
    let referrer = head.headers.get(header::REFERER)?.to_str().ok()?;
    let referrer: Uri = referrer.parse().ok()?;
    let route = referrer
        .path_and_query()?
        .as_str()
        .strip_prefix(base_path)?;
    Some(route.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_form_that_cannot_be_read_is_refused_with_the_cause() {
        let refusal = async |body| read_form(body).await.err().map(|it| it.status.as_u16());
        assert_eq!(refusal(vec![b'a'; MAX_REQUEST_BYTES].into()).await, None);
        let too_large = vec![b'a'; MAX_REQUEST_BYTES + 1];
        assert_eq!(refusal(too_large.into()).await, Some(413));
        let stalled = [Ok("text="), Err(std::io::Error::other("timed out"))];
        let stalled = Body::from_stream(futures::stream::iter(stalled));
        assert_eq!(refusal(stalled).await, Some(400));
    }
}
