//! `volume-missing`: a job asks for a volume that its namespace does not have.

mod similar;

use std::collections::BTreeSet;

use self::similar::{SimilarVolumes, Similarity};
use super::shared::{place_again, undo_change_of_role};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{Job, Role, Source};
use crate::names::{Key, Ref};
use crate::state::PluginReport;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::VolumeMissing,
    title: "{} asks for a volume that does not exist",
    needs: &[Source::Volumes, Source::Jobs],
    caused_by: &[],
    impact: None,
    flags: &[Flag::BlamesJobUpdates, Flag::SparesData],
    check,
};

/// A finding explains only this many missing volumes, and this many plugins without a controller.
const MOST_EXPLAINED: usize = 10;

fn check(context: &Context) -> Vec<Finding> {
    let index = context.index;
    let registered = SimilarVolumes::new(index.facts);
    index
        .facts
        .jobs
        .values()
        .filter(|job| index.is_due(job) && !index.cannot_read_namespace(&job.key.namespace))
        .filter_map(|job| finding(context, job, &registered))
        .collect()
}

fn finding(context: &Context, job: &Job, registered: &SimilarVolumes) -> Option<Finding> {
    let missing = missing_volumes(context, job);
    let volumes: Vec<_> = missing.iter().map(Ref::volume).collect();
    let first = volumes.first()?;
    let this = Ref::job(&job.key);
    let report = context.state.jobs.get(&this)?;
    let refused_at = context
        .index
        .evaluation_of(&job.key)
        .filter(|evaluation| !evaluation.failures.is_empty())
        .map(|evaluation| evaluation.created_at);
    let since = context.overdue(RULE.code, &this, refused_at)?;
    let consequence = match report.running {
        0 => "It cannot be placed.",
        _ => "What runs of it goes on, and nothing new can be placed.",
    };
    let summary = say!(
        "Job {} asks for {}, which namespace {} does not have. {}",
        &this,
        Sentence::list(&volumes),
        &job.key.namespace,
        consequence
    );

    let mut evidence = Vec::new();
    let mut remedies = Vec::new();
    for wanted in missing.iter().take(MOST_EXPLAINED) {
        let (explanation, change) = explain(context, job, wanted, registered);
        evidence.push(explanation);
        if let Some(change) = change {
            remedies.push(Remedy::nomad_on_file(
                change.then(" Then submit the job."),
                "job run",
                &this,
            ));
        }
    }
    // Nothing says which plugin the missing volume should have, so every plugin that cannot create one is named.
    let plugins = context
        .plugins()
        .filter(|it| lacks_its_controller(context, it));
    for plugin in plugins.take(MOST_EXPLAINED) {
        let text = "No controller of {} runs, so `nomad volume create` fails for that plugin.";
        evidence.push(Evidence::new(say!(text, &plugin.this)).sourced_from([&plugin.this]));
        remedies.extend(undo_change_of_role(context, plugin, Role::Controller));
    }
    let text =
        "Register it under exactly that ID. If csiwatch deregistered it, its page can restore it.";
    remedies.push(Remedy::nomad_on_file(text, "volume register", first));
    remedies.push(place_again(context, report, "Once it is there"));
    Some(
        RULE.finding(Severity::Critical, &this, since, summary)
            .related(&volumes)
            .evidence(evidence)
            .remedies(remedies),
    )
}

fn missing_volumes(context: &Context, job: &Job) -> BTreeSet<Key> {
    let mut missing = BTreeSet::new();
    for group in job.groups() {
        for id in group.volumes.iter().flat_map(|it| it.ids(group.count)) {
            let key = Key::new(&job.key.namespace, id);
            if context.state.volumes.get(&Ref::volume(&key)).is_none() {
                missing.insert(key);
            }
        }
    }
    missing
}

/// Whether the plugin's driver could create volumes, and no controller of it runs.
fn lacks_its_controller(context: &Context, plugin: &PluginReport) -> bool {
    if plugin.controllers.healthy > 0 {
        return false;
    }
    plugin.controllers.required
        || context
            .plugin_detail(&plugin.this)
            .is_some_and(|it| it.nodes.values().any(|node| node.driver.offers_controller))
}

/// Says why the volume may be missing, and what to change in the job if the job is to blame.
fn explain(
    context: &Context,
    job: &Job,
    wanted: &Key,
    registered: &SimilarVolumes,
) -> (Evidence, Option<Sentence>) {
    let absent = say!("{} is not registered.", Ref::volume(wanted));
    let former_user = context
        .index
        .allocations_of(&job.key)
        .iter()
        .rfind(|alloc| alloc.got_its_volumes() && alloc.volumes().any(|(key, _)| key == *wanted));
    if let Some(alloc) = former_user {
        let text = "{} Allocation {} had it, so it has been deregistered or deleted since.";
        return (Evidence::new(say!(text, absent, alloc.to_ref())), None);
    }
    if wanted.id.contains("${") {
        let text = absent.then(" Nomad fills in no variables in a volume's source.");
        let change = "Name the volume outright, or use per_alloc for one each.";
        return (Evidence::new(text), Some(change.into()));
    }
    let Some((similarity, other)) = registered.nearest(wanted) else {
        return (Evidence::new(absent), None);
    };
    let other = Ref::volume(other);
    let (how, change) = match similarity {
        Similarity::NameOrExternalId => (
            "and has that name or external ID, but a job must give the ID",
            Some(say!("Set the source to {}.", &other)),
        ),
        Similarity::WithoutIndex => (
            "but per_alloc appends the allocation's index",
            Some("Drop per_alloc, unless each allocation needs a volume of its own.".into()),
        ),
        Similarity::WithIndex => (
            "but the job does not set per_alloc",
            Some("Set per_alloc = true.".into()),
        ),
        Similarity::OtherIndex => (
            "but per_alloc needs one for each index up to the count",
            None,
        ),
        Similarity::OtherNamespace => (
            "but a job can use only its own namespace",
            Some(say!("Move the job to the namespace of {}.", &other)),
        ),
        Similarity::Misspelt(_) => (
            "which is spelt differently. That it was meant is a guess",
            Some(say!("If {} was meant, set the source to it.", &other)),
        ),
    };
    let text = say!("{} {} exists, {}.", absent, &other, how);
    (Evidence::new(text).sourced_from([&other]), change)
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_wanted_volume_and_names_a_near_miss() {
        let each = |s: &mut Scene| s.group("web").volumes[0].per_alloc = true;
        cases!(s = Scene::usual(), describe_findings(&s, Code::VolumeMissing);
            "registered": s.job_asking_for("web", "db") => "",
            "missing": s.job_asking_for("web", "data") => "critical web | asks for data | related [data] | is not registered.  Register it",
            "no controller runs": s.job_asking_for("web", "data").fingerprint(Role::Node, "n0").driver.offers_controller = true
                => "critical web | No controller of disk runs, so `nomad volume create` fails | register -namespace default VOLUME_FILE",
            "just refused": s.job_asking_for("web", "data").refuse("web", "CSI words", 59) => "",
            "refused": s.job_asking_for("web", "data").refuse("web", "CSI words", 60) => "critical web | for 60 s",
            "stopped": s.job_asking_for("web", "data").stop_job("web") => "",
            "out of sight": s.job_asking_for("web", "data").gap(Scope::Namespace("default".into())) => "",
            "in capitals": s.job_asking_for("web", "DB") => "critical web | db exists, which is spelt differently",
            "a typo": s.writer("postgres", "n1").job_asking_for("web", "postgers") => "critical web | postgres exists | a guess | If postgres was meant",
            "too far off": s.job_asking_for("web", "dc") => "critical web | is not registered.  Register it",
            "another number": s.writer("shard-10", "n1").job_asking_for("web", "shard-11") => "critical web | is not registered.  Register it",
            "its external ID": s.job_asking_for("web", "ext-db") => "critical web | must give the ID | Set the source to db",
            "a variable": s.job_asking_for("web", "db-${NOMAD_ALLOC_INDEX}") => "critical web | fills in no variables",
            "too few": s.writer("db[0]", "n1").job_asking_for("web", "db").scale("web", 2).with(each) => "critical web | asks for db[1] | one for each index \
                    | steps [volume register, evaluate-job]",
            "taken from under it": s.event("a2", "Started", 500).deregister("db") => "critical db | What runs of it goes on | a2 had it",
            "per_alloc": s.job_asking_for("web", "db").with(each)
                => "critical web | asks for db[0] | appends the allocation's index",
            "no per_alloc": s.writer("data[0]", "n1").job_asking_for("web", "data") => "critical web | does not set per_alloc",
            "another namespace": s.job_asking_for("covert", "db") => "critical covert-team/covert | only its own namespace | related [covert-team/db]",
            "nothing like it there": s.job_asking_for("covert", "data") => "critical covert-team/covert | is not registered.  Register it",
        );
    }
}
