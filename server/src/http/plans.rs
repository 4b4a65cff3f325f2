//! Plans, by JSON and by form. Both only translate, and `actions` does the work.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use app::pages::{self, Dialog};
use axum::body::Bytes;
use axum::extract::{ConnectInfo, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Form, Json};
use domain::finding::Remedy;
use domain::plans::{Action, Run};
use jiff::SignedDuration;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{Problem, Site, State, render};
use crate::actions::{self, Confirmation, Refusal, Unsaved};

type Reply = Result<Response, Problem>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    action: Action,
    namespace: Option<String>,
    id: String,
    deadline: Option<SignedDuration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Confirmed {
    confirm: String,
    #[serde(default)]
    acknowledge: Vec<String>,
    #[serde(default)]
    secrets: BTreeMap<String, SecretString>,
    #[serde(default)]
    mount_flags: Vec<SecretString>,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    run: Run,
    /// A placeholder that it left in Nomad, and how to remove it.
    leftover: Option<Remedy>,
}

async fn make(site: &Site, wanted: Wanted, actor: String) -> Result<Run, Refusal> {
    let Wanted { action, namespace, id, deadline } = wanted;
    site.actions.plan(actions::Request { action, namespace, id, deadline }, actor).await
}

fn shown(site: &Site, run: Run) -> Json<Shown> {
    Json(Shown { leftover: run.leftover(&site.publisher.latest().view), run })
}

pub async fn create(site: State, ConnectInfo(peer): ConnectInfo<SocketAddr>, Json(wanted): Json<Wanted>) -> Reply {
    Ok(shown(&site, make(&site, wanted, format!("API client at {}", peer.ip())).await?).into_response())
}

pub async fn read(site: State, Path(id): Path<String>) -> Reply {
    Ok(shown(&site, site.run(&id)?).into_response())
}

pub async fn apply(site: State, Path(id): Path<String>, Json(confirmed): Json<Confirmed>) -> Reply {
    let Confirmed { confirm, acknowledge, secrets, mount_flags } = confirmed;
    let confirmation =
        Confirmation { typed: confirm, acknowledged: acknowledge, unsaved: Unsaved { secrets, mount_flags } };
    Ok((StatusCode::ACCEPTED, shown(&site, site.actions.apply(&id, confirmation).await?)).into_response())
}

pub async fn cancel(site: State, Path(id): Path<String>) -> Reply {
    let run = site.run(&id)?;
    site.actions.cancel(&id)?;
    Ok((StatusCode::ACCEPTED, shown(&site, run)).into_response())
}

fn to_dialog(run: &Run) -> Response {
    Redirect::to(&format!("/plans/{}", run.id)).into_response()
}

pub async fn create_by_form(
    site: State,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Form(wanted): Form<Wanted>,
) -> Reply {
    Ok(to_dialog(&make(&site, wanted, format!("browser at {}", peer.ip())).await?))
}

pub async fn page(site: State, Path(id): Path<String>, head: Parts) -> Reply {
    dialog(&site, &id, head, None).await
}

pub async fn apply_by_form(site: State, Path(id): Path<String>, head: Parts, form: Bytes) -> Reply {
    // `acknowledge` repeats, which axum's `Form` cannot read.
    let all = |name| {
        url::form_urlencoded::parse(&form).filter(move |(field, _)| field == name).map(|(_, value)| value.into_owned())
    };
    let one = |name| all(name).next().unwrap_or_default();
    let applied = async {
        let unsaved = Unsaved::from_lines(&one("secrets"), &one("mount_flags"))?;
        site.actions
            .apply(&id, Confirmation { typed: one("confirm"), acknowledged: all("acknowledge").collect(), unsaved })
            .await
    };
    match applied.await {
        // The second click of a double click, and a refusal that the dialog itself now shows.
        Ok(_) | Err(Refusal::Used | Refusal::Changed(_)) => Ok(to_dialog(&site.run(&id)?)),
        Err(refusal) => dialog(&site, &id, head, Some(refusal.into())).await,
    }
}

pub async fn cancel_by_form(site: State, Path(id): Path<String>) -> Reply {
    match site.actions.cancel(&id) {
        Ok(()) | Err(Refusal::NotRunning) => Ok(to_dialog(&site.run(&id)?)),
        Err(refusal) => Err(refusal.into()),
    }
}

async fn dialog(site: &Site, id: &str, head: Parts, error: Option<Problem>) -> Reply {
    let run = site.run(id)?;
    let obstacle = site.actions.obstacle(&run).map(|obstacle| obstacle.to_string());
    let status = error.as_ref().map_or(StatusCode::OK, |problem| problem.status);
    let error = error.map(|problem| problem.detail).filter(|detail| Some(detail) != obstacle.as_ref());
    let draw = move || pages::plan(&Dialog { run: &run, obstacle: obstacle.as_deref(), error: error.as_deref() });
    Ok(render::page_with_status(site, head, status, draw).await)
}
