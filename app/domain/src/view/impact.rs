//! Which jobs a storage problem affects, and the overview's headline, which names them.

use super::report_view::View;
use crate::diagnosis::FindingCoverage;
use crate::health::Health;
use crate::names::{Natural, Ref};
use crate::text::{Sentence, count};

/// Names the worst affected jobs. If no job is affected, it gives the verdict on storage instead.
pub fn headline(view: &View) -> Sentence {
    let jobs = affected_jobs(view);
    if jobs.is_empty() || !is_down_or_degraded(view.summary.health) {
        return view.summary.headline().into();
    }
    let (worst, _) = jobs[0];
    let worst_jobs = &jobs[..jobs.partition_point(|(health, _)| *health == worst)];
    let who = if worst_jobs.len() > 2 {
        count(worst_jobs.len(), "job").into()
    } else {
        Sentence::all(worst_jobs.iter().map(|(_, job)| job))
    };
    let what = match (worst, worst_jobs.len()) {
        (Health::Down, 1) => "has no working storage",
        (Health::Down, _) => "have no working storage",
        (_, 1) => "has trouble with its storage",
        _ => "have trouble with their storage",
    };
    say!("{} {}", who, what)
}

/// A writer in doubt counts too, because it may be damaging its disk even if its job is gone.
pub fn affects_a_job(view: &View) -> bool {
    !affected_jobs(view).is_empty() || view.doubts().any(|doubt| doubt.is_a_finding())
}

/// The jobs that use volumes and are down or degraded because of an unmuted finding, worst first.
fn affected_jobs(view: &View) -> &[(Health, Ref)] {
    view.affected_jobs.get_or_init(|| {
        let unmuted = view.findings.iter().filter(|it| it.muted.is_none());
        let explained = FindingCoverage::new(&view.visible, unmuted);
        let mut jobs: Vec<_> = view
            .jobs
            .iter()
            .filter(|job| is_down_or_degraded(job.health))
            .filter(|job| job.plugins.is_empty() || !job.volumes.is_empty())
            .filter(|job| explained.covers_job(job))
            .map(|job| (job.health, job.this.clone()))
            .collect();
        jobs.sort_by(|(a_health, a), (b_health, b)| {
            (a_health, Natural(&a.id)).cmp(&(b_health, Natural(&b.id)))
        });
        jobs
    })
}

fn is_down_or_degraded(health: Health) -> bool {
    matches!(health, Health::Down | Health::Degraded)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_headline_names_the_affected_jobs() {
        cases!(s = Scene::usual(), super::headline(&s.view(&Access::Everything)).to_string();
            "nobody": () => "Storage is healthy",
            "no job": s.fail("a1", 99) => "Some storage is degraded",
            "one": s.end("a2", 99) => "db has no working storage",
            "two": s.writer("web", "n0").crash("n0", 99) => "db and web have no working storage",
            "more": s.writer("web", "n0").writer("x", "n0").crash("n0", 99) => "3 jobs have no working storage",
            "it runs on": s.fail("a0", 99) => "db has trouble with its storage",
            "old facts": s.end("a2", 99).go_stale() => "Storage health is unknown",
        );
    }
}
