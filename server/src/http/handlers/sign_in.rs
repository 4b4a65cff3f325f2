use std::sync::Arc;

use axum::Form;
use axum::extract::Query;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use secrecy::SecretString;
use serde::Deserialize;

use crate::auth::Credential;
use crate::http::{Problem, Site, State, Viewer, render};

#[derive(Deserialize)]
pub struct Typed {
    token: SecretString,
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
pub struct Link {
    code: Option<String>,
}

pub async fn by_token(site: State, head: Parts, Form(typed): Form<Typed>) -> Response {
    // Anything but a plain path of ours could send the browser to another site.
    let is_ours = typed.next.starts_with('/')
        && !typed.next.starts_with("//")
        && typed.next.chars().all(|c| c.is_ascii_graphic() && c != '\\');
    let (next, credential) = (if is_ours { typed.next } else { "/".into() }, Credential::Token(typed.token));
    match Viewer::with_credential(&site, &head, Some(&credential)).await {
        Ok(viewer) => signed_in(&site, viewer.actor.accessor.map(|_| &credential), &next),
        Err(problem) => render::sign_in(&site, head, problem, next).await,
    }
}

pub async fn by_link(site: State, Query(link): Query<Link>, head: Parts) -> Response {
    let redeemed = site.auth.as_ref().zip(link.code.as_ref()).and_then(|(auth, code)| auth.sessions.redeem_link(code));
    if redeemed.is_some() || link.code.is_none() || Viewer::of(&site, &head).await.is_ok() {
        return signed_in(&site, redeemed.as_ref(), "/");
    }
    render::sign_in(
        &site,
        head,
        Problem::new(StatusCode::UNAUTHORIZED, "That link works only once, and only for ten minutes."),
        "/".into(),
    )
    .await
}

pub async fn sign_out(site: State) -> Response {
    (site.auth.as_ref().map(|auth| [(header::SET_COOKIE, auth.sessions.close())]), site.redirect("/")).into_response()
}

fn signed_in(site: &Arc<Site>, credential: Option<&Credential>, next: &str) -> Response {
    let cookie = site
        .auth
        .as_ref()
        .zip(credential)
        .map(|(auth, credential)| [(header::SET_COOKIE, auth.sessions.open(credential))]);
    (cookie, site.redirect(next)).into_response()
}
