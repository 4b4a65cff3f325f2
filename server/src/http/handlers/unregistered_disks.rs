//! The providers' disks that no volume names, as JSON and as a page.

use app::pages;
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::Response;
use domain::view::list::Listing;
use domain::view::{MAY_BE_OWNED, UnregisteredDisk, UnregisteredDisks};
use serde::Serialize;
use utoipa::ToSchema;

use super::params::{list_request, page_query_of};
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::http::{csv, json, render};
use crate::store::{self, DataFolder};

#[derive(Serialize, ToSchema)]
pub struct UnregisteredDiskList<'a> {
    #[schema(value_type = Vec<UnregisteredDisk>)]
    items: Vec<&'a UnregisteredDisk>,
    total: usize,
    /// Why there may be more.
    gaps: Vec<String>,
    /// Says that others may own these disks.
    note: &'a str,
}

pub async fn list(viewer: Viewer, uri: Uri) -> Result<Response, Problem> {
    let request = list_request(&uri, &viewer)?;
    let found = find(&viewer).await?;
    let respond = move |_: &Viewer| {
        let rows: Listing<_> = found.disks.into_iter().collect();
        let page = rows.page(&request.query)?;
        if request.wants_csv {
            return Ok(csv::response(page.items));
        }
        let gaps = found.gaps.iter().map(ToString::to_string).collect();
        Ok(json::response(&UnregisteredDiskList {
            items: page.items,
            total: page.total,
            gaps,
            note: MAY_BE_OWNED,
        }))
    };
    viewer.compute(respond).await
}

pub async fn page(viewer: Viewer, head: Parts) -> Result<Response, Problem> {
    let query = page_query_of(&head.uri, &viewer)?;
    let found = find(&viewer).await?;
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::unregistered_disks::list(&found, &query)?)
    })
    .await)
}

async fn find(viewer: &Viewer) -> Result<UnregisteredDisks, Problem> {
    let read = |folder: &DataFolder| store::volumes::saved_volumes(folder, u32::MAX);
    let saves = viewer.site.read_store(read).await?;
    let lists = viewer
        .site
        .publisher
        .survey(|survey| survey.providers.lists.clone());
    Ok(viewer
        .compute(move |viewer| UnregisteredDisks::of(&viewer.view, &lists, &saves))
        .await)
}
