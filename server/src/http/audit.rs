//! The audit log, as far as a viewer may see it.

use domain::Ref;
use domain::plans::Run;
use domain::view::list::{Page, Query, Row, has_all};
use tokio::sync::Semaphore;

use super::problem::Problem;
use super::viewer::Viewer;
use crate::actions::Refusal;
use crate::store::DataFolder;

impl Viewer {
    /// With whether it has any entry at all.
    pub async fn audit(&self, query: &Query) -> Result<(Page<Run>, bool), Problem> {
        let tallies = self.site.stored(DataFolder::run_tallies).await?;
        let has_any = tallies.iter().any(|it| self.view.sees_runs_of(&it.class));
        let (selection, view) = (self.view.select_runs(tallies, query)?, self.view.clone());
        let (terms, wanted) = (
            query.terms(),
            query.offset()..query.offset() + query.per_page,
        );
        // A search reads the whole log, so searches queue among themselves.
        static SEARCHES: Semaphore = Semaphore::const_new(1);
        let turn = if terms.is_empty() {
            None
        } else {
            SEARCHES.acquire().await.ok()
        };
        let read = move |folder: &DataFolder| {
            let _turn = turn;
            if terms.is_empty() {
                let runs = folder.page_of_runs(&selection, wanted.start, wanted.len())?;
                let total = selection.groups.iter().flatten().map(|it| it.entries).sum();
                return Ok((
                    runs.into_iter().filter_map(|run| view.run(run)).collect(),
                    total,
                ));
            }
            let (mut items, mut total) = (Vec::new(), 0);
            folder.search_runs(&selection, &terms, |run| {
                // It is cut first, so that a search finds no word that is hidden.
                if let Some(run) = view.run(run).filter(|run| has_all(&run.text(), &terms)) {
                    items.extend(wanted.contains(&total).then_some(run));
                    total += 1;
                }
            })?;
            Ok((items, total))
        };
        let (items, total) = self.site.stored_apart(read).await?;
        Ok((Page { items, total }, has_any))
    }

    /// The latest on that object, newest first.
    pub async fn runs_on(&self, object: &Ref, most: u32) -> Result<Vec<Run>, Problem> {
        let object = object.clone();
        let runs = self
            .site
            .stored(move |folder| folder.runs_on(&object, most))
            .await?;
        Ok(runs
            .into_iter()
            .filter_map(|run| self.view.run(run))
            .collect())
    }

    pub async fn run(&self, id: &str) -> Result<Run, Problem> {
        // A plan is logged before it is dropped from the pending ones, so asking in this order cannot miss it.
        let (pending, id) = (
            self.site
                .actions
                .pending(id)
                .filter(|run| run.owner == self.actor.accessor),
            id.to_owned(),
        );
        let run = self
            .site
            .stored(move |folder| folder.run(&id))
            .await?
            .or(pending);
        run.and_then(|run| self.view.run(run))
            .ok_or_else(|| self.refused(Refusal::NoSuchPlan))
    }
}
