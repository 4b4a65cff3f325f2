//! Brings the mirror's evaluations up to date, for the jobs that may have to do with CSI.

use std::collections::BTreeMap;
use std::sync::Arc;

use domain::facts::{Evaluation, Source};
use domain::{Key, Ref};

use super::state::Mirror;
use super::{fetch, jobs};
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

pub async fn refresh(mirror: &mut Mirror, changes: &Changes) -> Result<(), Error> {
    let mut read = Vec::<wire::Evaluation>::new();
    // The list is also read with the list of jobs, because the evaluations of a job that has just
    // gained a volume were dropped as unrelated.
    if changes.lists.contains(&Source::Evaluations) || changes.lists.contains(&Source::Jobs) {
        let is_wanted =
            |mirror: &Mirror, it: &wire::Evaluation| !mirror.is_unrelated(&it.job_key());
        read = fetch::list_where(mirror, Source::Evaluations, is_wanted).await?;
        mirror.evaluations.clear();
    } else if mirror.indexes.contains_key(&Source::Evaluations) {
        for key in jobs::changed(mirror, changes) {
            let path = detail_path(&Ref::job(key)).replacen('?', "/evaluations?", 1);
            read.extend(mirror.nomad.list(&path).await?);
            mirror.evaluations.remove(key);
        }
    }
    let mut by_job = BTreeMap::<Key, Vec<Evaluation>>::new();
    for evaluation in read.iter().filter_map(wire::Evaluation::to_fact) {
        by_job
            .entry(evaluation.job.clone())
            .or_default()
            .push(evaluation);
    }
    for (job, all) in by_job {
        mirror.evaluations.insert(job, latest_and_blocked(all));
    }
    Ok(())
}

/// A job can have thousands of evaluations, and only these say anything about the present.
fn latest_and_blocked(mut all: Vec<Evaluation>) -> Vec<Arc<Evaluation>> {
    all.sort_by(|a, b| (b.created_at, &b.id).cmp(&(a.created_at, &a.id)));
    let mut kept = Vec::new();
    for evaluation in all {
        if kept.is_empty() || evaluation.blocked {
            kept.push(Arc::new(evaluation));
        }
    }
    kept
}
