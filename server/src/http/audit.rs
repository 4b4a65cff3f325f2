//! Reads the audit log, as far as a viewer may see it.

use domain::Ref;
use domain::plans::Run;
use domain::view::list::{Page, Query, Row, contains_all_terms};
use tokio::sync::Semaphore;

use super::problem::Problem;
use super::viewer::Viewer;
use crate::store::{self, DataFolder};

/// A search reads the whole log, so only one runs at a time.
static SEARCH_SLOT: Semaphore = Semaphore::const_new(1);

/// Returns the page that the query asks for, and whether the viewer may see any entry at all.
pub async fn page(viewer: &Viewer, query: &Query) -> Result<(Page<Run>, bool), Problem> {
    let site = &viewer.site;
    let tallies = site.read_store(store::audit_pages::run_tallies).await?;
    let has_any = tallies
        .iter()
        .any(|it| it.class.is_visible_to(viewer.view.access()));
    let selection = domain::view::RunSelection::new(viewer.view.access(), tallies, query)?;
    let view = viewer.view.clone();
    let terms = query.terms();
    let rows = query.offset()..query.offset() + query.per_page;

    let (items, total) = if terms.is_empty() {
        let read = move |folder: &DataFolder| {
            let runs =
                store::audit_pages::page_of_runs(folder, &selection, rows.start, rows.len())?;
            let visible = runs.into_iter().filter_map(|run| view.run(run)).collect();
            let total = selection.groups.iter().flatten().map(|it| it.entries).sum();
            Ok((visible, total))
        };
        site.read_store_unqueued(read).await?
    } else {
        let slot = SEARCH_SLOT.acquire().await;
        let read = move |folder: &DataFolder| {
            // The search goes on if its request is dropped, so the search holds the slot.
            let _slot = slot;
            let mut items = Vec::new();
            let mut total = 0;
            store::audit_pages::search_runs(folder, &selection, &terms, |run| {
                // Redact the run before matching it, so that a search cannot find a hidden word.
                if let Some(run) = view.run(run)
                    && contains_all_terms(&run.text(), &terms)
                {
                    if rows.contains(&total) {
                        items.push(run);
                    }
                    total += 1;
                }
            })?;
            Ok((items, total))
        };
        site.read_store_unqueued(read).await?
    };
    Ok((Page { items, total }, has_any))
}

/// The latest `limit` actions on that object, newest first.
pub async fn runs_on(viewer: &Viewer, object: &Ref, limit: u32) -> Result<Vec<Run>, Problem> {
    let object = object.clone();
    let read = move |folder: &DataFolder| store::audit::runs_on(folder, &object, limit);
    Ok(viewer.visible_runs(viewer.site.read_store(read).await?))
}
