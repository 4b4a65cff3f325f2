use std::collections::BTreeSet;

use super::Context;
use crate::facts::Job;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::text::shell;
use crate::{Key, Ref, Sentence};

pub fn check(context: &Context) -> Vec<Finding> {
    let facts = context.index.facts;
    let jobs = facts.jobs.values().filter(|job| job.wants_to_run() && !facts.is_blind_to(&job.key.namespace));
    jobs.filter_map(|job| finding(context, job)).collect()
}

fn finding(context: &Context, job: &Job) -> Option<Finding> {
    let volumes = &context.index.facts.volumes;
    let asked = job.groups().iter().flat_map(|group| group.volumes.iter().flat_map(|request| request.ids(group.count)));
    let missing: BTreeSet<_> = asked
        .map(|id| Key::new(&job.key.namespace, id))
        .filter(|key| context.report.volumes.get(&Ref::volume(key)).is_none())
        .collect();
    missing.first()?;
    let this = Ref::job(&job.key);
    let refused = context.index.evaluation_of(&job.key).filter(|evaluation| !evaluation.failures.is_empty());
    let since = context.overdue(Code::VolumeMissing, &this, refused.map(|evaluation| evaluation.created_at))?;
    let summary = say!(
        "Job {} asks for {}, which namespace {} does not have. It cannot be placed.",
        &this,
        Sentence::list(missing.iter().map(Ref::volume)),
        &job.key.namespace,
    );
    let evidence = missing.iter().take(10).map(|key| {
        let hint = volumes
            .keys()
            .find_map(|other| Some(say!(" {} exists, {}.", Ref::volume(other), resemblance(key, other)?)));
        Evidence::new(say!("{} is not registered.{}", Ref::volume(key), hint.unwrap_or_default()))
    });
    let register = format!("nomad volume register -namespace {} VOLUME_FILE", shell::quote(&job.key.namespace));
    let remedies = [
        Remedy::command(
            "Register it under exactly that ID. If csiwatch deregistered it, its page can restore it.",
            register,
        ),
        Remedy::nomad("Then have Nomad try the job again.", "job eval", &this),
    ];
    Some(
        Finding::new(Code::VolumeMissing, Severity::Critical, &this, since, summary)
            .evidence(evidence)
            .remedies(remedies),
    )
}

fn resemblance(wanted: &Key, other: &Key) -> Option<&'static str> {
    let without_index =
        |id: &'_ str| id.strip_suffix(']').and_then(|id| id.rsplit_once('[')).map(|(base, _)| base.to_owned());
    let spelling = |id: &str| id.to_lowercase().replace('_', "-");
    match () {
        () if wanted.namespace != other.namespace => {
            (wanted.id == other.id).then_some("but a job can use only its own namespace")
        }
        () if without_index(&wanted.id).as_deref() == Some(&other.id) => {
            Some("but per_alloc appends the allocation's index")
        }
        () if without_index(&other.id).as_deref() == Some(&wanted.id) => Some("but the job does not set per_alloc"),
        () => (spelling(&wanted.id) == spelling(&other.id)).then_some("which is spelt differently"),
    }
}
