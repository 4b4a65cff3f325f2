//! Signing in, with a Nomad token, an OIDC auth method or the start-up link, and signing out.

use axum::Form;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use secrecy::SecretString;
use serde::Deserialize;

use crate::auth::{Callback, Credential};
use crate::http::problem::Problem;
use crate::http::render;
use crate::http::site::{Site, State};
use crate::http::viewer::Viewer;
use crate::store;

#[derive(Deserialize)]
pub struct SignInForm {
    token: SecretString,
    /// The page to open after signing in.
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
pub struct LinkQuery {
    code: Option<String>,
}

#[derive(Deserialize)]
pub struct OidcQuery {
    /// The name of Nomad's auth method.
    method: String,
    #[serde(default)]
    next: String,
}

/// The route that the identity provider sends the browser back to. The auth method must allow it as
/// a redirect URI.
pub const CALLBACK: &str = "/sign-in/oidc/callback";

/// Returns `next` if it is a plain path on this site, and otherwise the overview. Anything else
/// could send the browser to another site.
fn safe_route(next: String) -> String {
    let is_own_path = next.starts_with('/')
        && !next.starts_with("//")
        && next.chars().all(|c| c.is_ascii_graphic() && c != '\\');
    if is_own_path && next.len() < 2_000 {
        next
    } else {
        "/".into()
    }
}

pub async fn by_token(site: State, head: Parts, Form(form): Form<SignInForm>) -> Response {
    let credential = Credential::Token(form.token);
    sign_in_with(&site, head, credential, safe_route(form.next)).await
}

/// Sends the browser to the identity provider of an OIDC auth method.
pub async fn to_provider(site: State, Query(query): Query<OidcQuery>, head: Parts) -> Response {
    let Some(auth) = &site.auth else {
        return site.redirect("/").into_response();
    };
    let next = safe_route(query.next);
    let redirect_uri = site.url(&head) + CALLBACK;
    match auth
        .oidc
        .begin(query.method, redirect_uri, next.clone())
        .await
    {
        Ok((url, pending)) => {
            // The cookie ties the provider's callback to this browser.
            let cookie = auth.sessions.save_pending(&pending);
            (cookie, Redirect::to(url.as_str())).into_response()
        }
        Err(failure) => {
            let problem = Problem::new(StatusCode::BAD_GATEWAY, failure);
            render::sign_in(&site, head, problem, next).await
        }
    }
}

/// Completes the sign-in when the identity provider sends the browser back.
pub async fn from_provider(site: State, Query(callback): Query<Callback>, head: Parts) -> Response {
    let Some(auth) = &site.auth else {
        return site.redirect("/").into_response();
    };
    let (expired_cookie, pending) = auth.sessions.take_pending(&callback.state, &head.headers);
    let issued = auth.oidc.complete(pending.as_ref(), callback).await;
    let next = pending.map_or("/".into(), |pending| pending.next);
    let response = match issued {
        Ok(token) => sign_in_with(&site, head, Credential::SignedIn(token), next).await,
        Err(failure) => {
            let problem = Problem::new(StatusCode::UNAUTHORIZED, failure);
            render::sign_in(&site, head, problem, next).await
        }
    };
    (expired_cookie, response).into_response()
}

async fn sign_in_with(site: &State, head: Parts, credential: Credential, next: String) -> Response {
    match Viewer::authenticate_with(site, &head, Some(&credential)).await {
        // With ACLs off the actor has no accessor, and needs no session.
        Ok((_, actor)) if actor.accessor.is_none() => site.redirect(&next).into_response(),
        Ok(_) => open_session(site, &credential, &next),
        Err(problem) => render::sign_in(site, head, problem, next).await,
    }
}

/// Signs in by the link that csiwatch printed when it started.
pub async fn by_link(site: State, Query(query): Query<LinkQuery>, head: Parts) -> Response {
    let Some(code) = query.code else {
        return site.redirect("/").into_response();
    };
    if let Some(auth) = &site.auth
        && let Some(credential) = auth.redeem_link(&code)
    {
        return open_session(&site, &credential, "/");
    }
    // A used link is no error to someone who is already signed in.
    if Viewer::authenticate(&site, &head).await.is_ok() {
        return site.redirect("/").into_response();
    }
    let detail = "That link works only once, and only for ten minutes.";
    let problem = Problem::new(StatusCode::UNAUTHORIZED, detail);
    render::sign_in(&site, head, problem, "/".into()).await
}

pub async fn sign_out(site: State, head: Parts) -> Response {
    let Some(auth) = &site.auth else {
        return site.redirect("/").into_response();
    };
    let (expired_cookie, closed) = auth.sessions.close(&head.headers);
    // A copy of the cookie would still be valid after a restart, so the sign-out is stored.
    if let (Some(session), Some(store)) = (closed, &site.store) {
        let stored = store
            .with(move |folder| {
                store::sessions::sign_out(folder, &session.digest, session.expires_at)
            })
            .await;
        if let Err(error) = stored {
            tracing::warn!(
                "A sign-out holds only until the next start, because it cannot be stored: {error}"
            );
        }
    }
    (expired_cookie, site.redirect("/")).into_response()
}

fn open_session(site: &Site, credential: &Credential, next: &str) -> Response {
    let cookie = site.auth.as_ref().map(|it| it.sessions.open(credential));
    (cookie, site.redirect(next)).into_response()
}
