//! The status page and the badges. They need no token, so they show only a `StatusPage`: each plugin's
//! health and counts.

use app::islands::Theme;
use app::pages;
use axum::extract::Path;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use domain::{Access, Ref, View};

use super::params::pairs;
use crate::http::problem::Problem;
use crate::http::site::State;
use crate::http::viewer::Viewer;
use crate::http::{history, iframe, render};
use crate::thread_pool::ThreadPool;

const MAX_PLUGINS: usize = 50;
pub const NOT_PUBLIC: &str = "This cluster has ACLs, so the status page and the badges exist only when csiwatch runs with --public-status.";

async fn public_viewer(site: &State, head: &Parts) -> Result<Viewer, Problem> {
    let viewer = Viewer::anonymous(site, head, Access::Everything).await;
    // Check after taking the view. In the other order, Nomad could report its ACLs and its plugins
    // in between, and the view would show them.
    if !site.shows_status() {
        return Err(Problem::new(StatusCode::NOT_FOUND, NOT_PUBLIC));
    }
    Ok(viewer)
}

struct StatusQuery {
    /// The IDs of the plugins to show. If there are none, all plugins are shown.
    plugins: Vec<String>,
    theme: Theme,
}

impl StatusQuery {
    fn parse(uri: &Uri, view: &View) -> Result<Self, Problem> {
        let mut plugins = Vec::new();
        let mut theme = Theme::System;
        for (name, value) in pairs(uri) {
            match &*name {
                _ if value.is_empty() => {}
                // A plugin's own ID may have a comma in it.
                "plugin" if view.plugins.get(&Ref::plugin(&*value)).is_some() => {
                    plugins.push(value)
                }
                "plugin" => {
                    let ids = value.split(',').map(str::trim).filter(|id| !id.is_empty());
                    plugins.extend(ids.map(String::from));
                }
                "theme" => theme = parse_theme(&value)?,
                // Other parameters are ignored, because portals add their own.
                _ => {}
            }
        }
        if plugins.len() > MAX_PLUGINS {
            let detail = format!("The parameter plugin takes {MAX_PLUGINS} plugins at most.");
            return Err(Problem::new(StatusCode::BAD_REQUEST, detail));
        }
        Ok(Self { plugins, theme })
    }
}

fn parse_theme(value: &str) -> Result<Theme, Problem> {
    Theme::named(&value.trim().to_lowercase()).ok_or_else(|| {
        let detail =
            format!("The parameter theme cannot be {value:?}. It takes light, dark or system.");
        Problem::new(StatusCode::BAD_REQUEST, detail)
    })
}

pub async fn page(site: State, head: Parts) -> Result<Response, Problem> {
    let viewer = public_viewer(&site, &head).await?;
    let StatusQuery { plugins, theme } = StatusQuery::parse(&head.uri, &viewer.view)?;
    let view = viewer.view.clone();
    let status_page = ThreadPool::Status
        .run(async move { domain::view::StatusPage::of(&view, &plugins) })
        .await;

    let mut healths = vec![Vec::new(); status_page.lines.len()];
    // Stored history is there before Nomad has said whether it has ACLs, and is not shown until it
    // is known to be public.
    if site.public_status || viewer.latest.has_acls == Some(false) {
        for (line, spans) in status_page.lines.iter().zip(&mut healths) {
            // If the history cannot be read the strip shows unknown, which is better than no page.
            *spans = history::plugin_healths(&viewer, &line.plugin, pages::status::LONGEST_PERIOD)
                .await
                .unwrap_or_default();
        }
    }
    let nonce = iframe::nonce();
    let draw = {
        let nonce = nonce.clone();
        move || pages::status::document(&status_page, &healths, theme, &nonce)
    };
    let html = render::without_islands(&viewer, &head, draw).await;
    Ok(iframe::respond(&site, StatusCode::OK, &nonce, html))
}

pub async fn badge(
    site: State,
    Path(file): Path<String>,
    head: Parts,
) -> Result<Response, Problem> {
    let viewer = public_viewer(&site, &head).await?;
    let Some(plugin) = file.strip_suffix(".svg") else {
        let detail = "A badge is at /badge/PLUGIN.svg.";
        return Err(Problem::new(StatusCode::NOT_FOUND, detail));
    };
    // The badge of a plugin that has vanished reads unknown. An error would leave the reader with a
    // broken image, or with a healthy one from a cache.
    let line = domain::view::PluginStatus::of(&viewer.view, &Ref::plugin(plugin));
    let svg = render::without_islands(&viewer, &head, move || pages::status::badge(&line)).await;
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], svg).into_response())
}
