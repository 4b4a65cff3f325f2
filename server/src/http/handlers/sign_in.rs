use std::sync::Arc;

use axum::Form;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use secrecy::SecretString;
use serde::Deserialize;

use crate::auth::{Answer, Credential};
use crate::http::problem::Problem;
use crate::http::render;
use crate::http::site::{Site, State};
use crate::http::viewer::Viewer;

#[derive(Deserialize)]
pub struct SignInForm {
    token: SecretString,
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
pub struct Link {
    code: Option<String>,
}

#[derive(Deserialize)]
pub struct Choice {
    method: String,
    #[serde(default)]
    next: String,
}

/// An auth method must allow it as a redirect URI.
pub const CALLBACK: &str = "/sign-in/oidc/callback";

/// Anything but a plain path of ours could send the browser to another site.
fn own_route(next: String) -> String {
    let is_ours = next.starts_with('/')
        && !next.starts_with("//")
        && next.chars().all(|c| c.is_ascii_graphic() && c != '\\');
    if is_ours && next.len() < 2_000 {
        next
    } else {
        "/".into()
    }
}

pub async fn by_token(site: State, head: Parts, Form(typed): Form<SignInForm>) -> Response {
    admit(
        &site,
        head,
        Credential::Token(typed.token),
        own_route(typed.next),
    )
    .await
}

pub async fn to_provider(site: State, Query(choice): Query<Choice>, head: Parts) -> Response {
    let Some(auth) = &site.auth else {
        return site.redirect("/").into_response();
    };
    let next = own_route(choice.next);
    match auth
        .providers
        .begin(choice.method, site.url(&head) + CALLBACK, next.clone())
        .await
    {
        Ok((url, away)) => (
            auth.sessions.hold(&away.state, &away),
            Redirect::to(url.as_str()),
        )
            .into_response(),
        Err(failure) => {
            render::sign_in(
                &site,
                head,
                Problem::new(StatusCode::BAD_GATEWAY, failure),
                next,
            )
            .await
        }
    }
}

pub async fn from_provider(site: State, Query(answer): Query<Answer>, head: Parts) -> Response {
    let Some(auth) = &site.auth else {
        return site.redirect("/").into_response();
    };
    let (removal, away) = auth.sessions.take_back(&answer.state, &head.headers);
    let issued = auth.providers.complete(away.as_ref(), answer).await;
    let next = away.map_or("/".into(), |away| away.next);
    let response = match issued {
        Ok(token) => admit(&site, head, Credential::SignedIn(token), next).await,
        Err(failure) => {
            render::sign_in(
                &site,
                head,
                Problem::new(StatusCode::UNAUTHORIZED, failure),
                next,
            )
            .await
        }
    };
    (removal, response).into_response()
}

async fn admit(site: &State, head: Parts, credential: Credential, next: String) -> Response {
    match Viewer::admit_by(site, &head, Some(&credential)).await {
        Ok((_, actor)) => signed_in(site, actor.accessor.map(|_| &credential), &next),
        Err(problem) => render::sign_in(site, head, problem, next).await,
    }
}

pub async fn by_link(site: State, Query(link): Query<Link>, head: Parts) -> Response {
    let redeemed = site
        .auth
        .as_ref()
        .zip(link.code.as_ref())
        .and_then(|(auth, code)| auth.sessions.redeem_link(code));
    if redeemed.is_some() || link.code.is_none() || Viewer::admit(&site, &head).await.is_ok() {
        return signed_in(&site, redeemed.as_ref(), "/");
    }
    render::sign_in(
        &site,
        head,
        Problem::new(
            StatusCode::UNAUTHORIZED,
            "That link works only once, and only for ten minutes.",
        ),
        "/".into(),
    )
    .await
}

pub async fn sign_out(site: State, head: Parts) -> Response {
    let (removal, closed) = site
        .auth
        .as_ref()
        .map(|auth| auth.sessions.close(&head.headers))
        .unzip();
    if let Some(((session, until), store)) = closed.flatten().zip(site.store.as_ref())
        && let Err(error) = store
            .with(move |folder| folder.sign_out(&session, until))
            .await
    {
        tracing::warn!(
            "A sign-out holds only until the next start, because it cannot be stored: {error}"
        );
    }
    (removal, site.redirect("/")).into_response()
}

fn signed_in(site: &Arc<Site>, credential: Option<&Credential>, next: &str) -> Response {
    let cookie = site
        .auth
        .as_ref()
        .zip(credential)
        .map(|(auth, credential)| auth.sessions.open(credential));
    (cookie, site.redirect(next)).into_response()
}
