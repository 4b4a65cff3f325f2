//! The steps that place a job again, or that keep it away from a disk for a while.

use crate::action::Action;
use crate::diagnosis::context::Context;
use crate::diagnosis::remedy::Remedy;
use crate::facts::JobStatus;
use crate::names::Ref;
use crate::state::{Disk, DiskUser, JobReport};

/// The step that makes Nomad place what the job lacks, which depends on the kind of job. `when` begins its sentence.
pub fn place_again(context: &Context, job: &JobReport, when: &str) -> Remedy {
    // A child job is one run of a periodic or parameterized job.
    let child = context
        .job_facts(&job.this)
        .filter(|it| it.parent.is_some());
    if let Some(run) = child
        && !run.wants_to_run()
    {
        let parent = Ref::job(&run.family());
        if job.this.id.contains("/periodic-") {
            let text = say!("{}, start a new run of {}.", when, &parent);
            return Remedy::nomad(text, "job periodic force", &parent);
        }
        return Remedy::advice(say!("{}, dispatch {} again.", when, &parent));
    }
    if job.given_up > 0 {
        return Remedy::run_changed(when, &job.this);
    }
    let text = say!("{}, have Nomad place {} again.", when, &job.this);
    let evaluate = Remedy::nomad(text, "job eval -force-reschedule", &job.this);
    // A child's ID has a slash in it. Nomad routes a call about such an ID by guesswork, so csiwatch offers no action.
    if child.is_some() {
        return evaluate;
    }
    evaluate.or_action(Action::EvaluateJob)
}

/// The steps that stop the jobs to which Nomad would give a disk that a writer in doubt may still have.
pub fn stop_waiting_jobs(context: &Context, disk: &Disk) -> Vec<Remedy> {
    if !disk.one_writer {
        return Vec::new();
    }
    // While the writer has its claim, a controller takes the disk from the lost node before Nomad hands it on.
    let detaches = context.index.facts.detaches(&disk.name.plugin) == Some(true);
    let is_protected = |doubt: &DiskUser| doubt.is_wanted || (detaches && doubt.claim.is_some());
    let Some(doubt) = disk.doubts().find(|it| !is_protected(it)) else {
        return Vec::new();
    };
    let mut steps = Vec::new();
    for waiting in &disk.waiting {
        let job = context.state.jobs.get(&waiting.job);
        if job.is_some_and(|job| job.running < job.wanted) {
            let text = "Stop {} before Nomad hands {} on, since {} may still be writing to it.";
            let text = say!(text, &waiting.job, &waiting.volume, doubt.describe());
            steps.push(Remedy::action(text, Action::StopJob, &waiting.job));
        }
    }
    steps
}

/// The steps that undo [`stop_waiting_jobs`], for the stopped jobs of the disk's writers in doubt.
pub fn start_stopped_jobs(context: &Context, disk: &Disk) -> Vec<Remedy> {
    let mut steps = Vec::new();
    if !disk.one_writer {
        return steps;
    }
    let jobs = disk.doubts().filter_map(|doubt| doubt.job.as_ref());
    for job in context.state.jobs.pick(jobs) {
        if job.status == JobStatus::Stopped
            && !job.job_kind.is_batch()
            && let Some(version) = job.version
            && version > 0
        {
            steps.push(Remedy::start_again("After that", &job.this, version - 1));
        }
    }
    steps
}
