use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::problem::{Problem, is_for_a_program};
use super::site::State;
use super::viewer::Viewer;
use super::{framed, render};

/// Gives every error, axum's own included, the form that its reader expects.
pub async fn present(site: State, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let response = next.run(Request::from_parts(head.clone(), body)).await;
    if let Some(framed) = response.extensions().get().and_then(|problem| framed::problem(&site, &head, problem)) {
        return framed;
    }
    let is_page =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let is_for_a_program = is_for_a_program(head.uri.path());
    if response.status().as_u16() < 400
        || is_page
        || is_for_a_program && response.extensions().get::<Problem>().is_some()
    {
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
    if is_for_a_program {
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
