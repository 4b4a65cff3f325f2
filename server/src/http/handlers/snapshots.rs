//! The volume snapshots of one volume's disk, as JSON.

use axum::extract::Path;
use axum::http::Uri;
use axum::response::Response;
use domain::Kind;
use domain::facts::DiskSnapshots;
use serde::Serialize;
use utoipa::ToSchema;

use super::params::{ObjectPath, disk_of};
use crate::http::json;
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::store;

#[derive(Serialize, ToSchema)]
pub struct VolumeSnapshots {
    #[serde(flatten)]
    snapshots: DiskSnapshots,
    /// The disk had no others than these at `listed_at`. Without this, no items do not mean none.
    known: bool,
    total: usize,
}

/// The volume may have left Nomad.
pub async fn list(
    viewer: Viewer,
    Path(path): Path<ObjectPath>,
    uri: Uri,
) -> Result<Response, Problem> {
    let (volume, disk) = (path.to_ref(Kind::Volume), disk_of(&uri));
    let absent = || Problem::absent(&volume, &viewer.view);
    if !viewer.view.access().reads(&volume) {
        return Err(absent());
    }
    let is_meant = |external_id: &String| disk.as_ref().is_none_or(|disk| disk == external_id);
    let snapshots = match viewer.view.volumes.get(&volume) {
        Some(present) if is_meant(&present.spec().external_id) => {
            viewer.view.snapshots_of(present.spec())
        }
        _ => {
            let key = volume.key();
            let saves = viewer
                .site
                .read_store(move |folder| store::volumes::saves_of(folder, &key))
                .await?;
            let saved = saves
                .iter()
                .rfind(|saved| is_meant(&saved.spec.external_id));
            viewer.view.snapshots_of(&saved.ok_or_else(absent)?.spec)
        }
    };
    Ok(json::response(&VolumeSnapshots {
        known: snapshots.is_known(),
        total: snapshots.items.len(),
        snapshots,
    }))
}
