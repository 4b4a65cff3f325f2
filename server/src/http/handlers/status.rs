//! The status page and the badges. They take no token, and show only a `Board`.

use app::islands::Theme;
use app::pages;
use axum::extract::Path;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use domain::{Access, Line, Ref};

use crate::http::{Problem, Site, State, Viewer, render};

const MOST_CHOSEN: usize = 50;
pub const NOT_PUBLIC: &str =
    "This cluster has ACLs, so the status page and the badges exist only when csiwatch runs with --public-status.";

impl Site {
    /// Before Nomad has said whether it has ACLs, the view is blank, and the page says only that.
    pub(super) fn shows_status(&self) -> bool {
        self.public_status || self.publisher.latest().has_acls != Some(true)
    }
}

fn anyone(site: &State, head: &Parts) -> Result<Viewer, Problem> {
    let viewer = Viewer::anonymous(site, head, Access::Everything);
    // Asked after the view is taken, so that it cannot be newer than the answer.
    site.shows_status().then_some(viewer).ok_or(Problem::new(StatusCode::NOT_FOUND, NOT_PUBLIC))
}

pub async fn page(site: State, head: Parts) -> Result<Response, Problem> {
    let viewer = anyone(&site, &head)?;
    let (mut ids, mut theme) = (Vec::new(), Theme::System);
    // Other parameters are ignored, because portals add their own.
    for (name, value) in url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()) {
        match &*name {
            _ if value.is_empty() => {}
            "plugin" if viewer.view.plugins.get(&Ref::plugin(&value)).is_some() => ids.push(value.into()),
            "plugin" => ids.extend(value.split(',').map(String::from)),
            "theme" => {
                let wrong = format!("The parameter theme cannot be {value:?}. It takes light, dark or system.");
                theme = Theme::named(&value).ok_or(Problem::new(StatusCode::BAD_REQUEST, wrong))?;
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
    let board = viewer.view.board(&ids);
    // Without its history a strip reads unknown, which is better than no page.
    let spans =
        |line: &Line| may_recall.then(|| viewer.spans(&line.plugin, u32::MAX).ok()).flatten().unwrap_or_default();
    let history: Vec<_> = board.lines.iter().map(spans).collect();
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors {}",
        site.frame_ancestors
    );
    // Often enough that, with the twelve seconds until data is stale, it turns unknown within fifteen.
    let headers = [(header::CONTENT_SECURITY_POLICY, policy), (header::REFRESH, "2".into())];
    let html = render::plain(&viewer, &head, || pages::status::document(&board, &history, theme));
    Ok((headers, Html(html)).into_response())
}

pub async fn badge(site: State, Path(file): Path<String>, head: Parts) -> Result<Response, Problem> {
    let viewer = anyone(&site, &head)?;
    let wrong = || Problem::new(StatusCode::NOT_FOUND, "A badge is at /badge/PLUGIN.svg.");
    // A plugin that has vanished reads unknown. An error would leave a broken image, or a cached healthy one.
    let line = viewer.view.line(&Ref::plugin(file.strip_suffix(".svg").ok_or_else(wrong)?));
    let svg = render::plain(&viewer, &head, || pages::status::badge(&line));
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], svg).into_response())
}
