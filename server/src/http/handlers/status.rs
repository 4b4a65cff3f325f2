//! The status page and the badges. They take no token, and show only a `Board`.

use app::islands::Theme;
use app::pages;
use axum::extract::Path;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use domain::{Access, Ref};

use super::params::pairs;
use crate::http::problem::Problem;
use crate::http::site::State;
use crate::http::viewer::Viewer;
use crate::http::{framed, render};
use crate::lanes::Lane;

const MOST_CHOSEN: usize = 50;
pub const NOT_PUBLIC: &str = "This cluster has ACLs, so the status page and the badges exist only when csiwatch runs with --public-status.";

async fn anyone(site: &State, head: &Parts) -> Result<Viewer, Problem> {
    let viewer = Viewer::anonymous(site, head, Access::Everything).await;
    // Asked after the view is taken, so that it cannot be newer than the answer.
    site.shows_status()
        .then_some(viewer)
        .ok_or(Problem::new(StatusCode::NOT_FOUND, NOT_PUBLIC))
}

pub async fn page(site: State, head: Parts) -> Result<Response, Problem> {
    let viewer = anyone(&site, &head).await?;
    let (mut ids, mut theme) = (Vec::new(), Theme::System);
    // Other parameters are ignored, because portals add their own.
    for (name, value) in pairs(&head.uri) {
        match &*name {
            _ if value.is_empty() => {}
            "plugin" if viewer.view.plugins.get(&Ref::plugin(&*value)).is_some() => ids.push(value),
            "plugin" => ids.extend(
                value
                    .split(',')
                    .map(str::trim)
                    .filter(|id| !id.is_empty())
                    .map(String::from),
            ),
            "theme" => {
                let wrong = format!(
                    "The parameter theme cannot be {value:?}. It takes light, dark or system."
                );
                theme = Theme::named(&value.trim().to_lowercase())
                    .ok_or(Problem::new(StatusCode::BAD_REQUEST, wrong))?;
            }
            _ => {}
        }
    }
    if ids.len() > MOST_CHOSEN {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            format!("The parameter plugin takes {MOST_CHOSEN} plugins at most."),
        ));
    }
    let may_recall = site.public_status || viewer.latest.has_acls == Some(false);
    let view = viewer.view.clone();
    let board = Lane::Status.run(async move { view.board(&ids) }).await;
    // Without its history a strip reads unknown, which is better than no page.
    let mut history = vec![Vec::new(); board.lines.len()];
    for (line, spans) in board.lines.iter().zip(&mut history).filter(|_| may_recall) {
        *spans = viewer
            .healths(&line.plugin, pages::status::LONGEST_PERIOD)
            .await
            .unwrap_or_default();
    }
    let nonce = framed::nonce();
    let draw = {
        let nonce = nonce.clone();
        move || pages::status::document(&board, &history, theme, &nonce)
    };
    Ok(framed::respond(
        &site,
        StatusCode::OK,
        &nonce,
        render::plain(&viewer, &head, draw).await,
    ))
}

pub async fn badge(
    site: State,
    Path(file): Path<String>,
    head: Parts,
) -> Result<Response, Problem> {
    let viewer = anyone(&site, &head).await?;
    let wrong = || Problem::new(StatusCode::NOT_FOUND, "A badge is at /badge/PLUGIN.svg.");
    // A plugin that has vanished reads unknown. An error would leave a broken image, or a cached healthy one.
    let line = viewer
        .view
        .line(&Ref::plugin(file.strip_suffix(".svg").ok_or_else(wrong)?));
    let svg = render::plain(&viewer, &head, move || pages::status::badge(&line)).await;
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], svg).into_response())
}
