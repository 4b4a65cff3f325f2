use std::collections::BTreeSet;

use super::shared::{Likeness, Lookalikes};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{Allocation, Job, Role};
use crate::names::{Key, Ref};
use crate::state::PluginReport;
use crate::text::Sentence;

const MOST_EXPLAINED: usize = 10;

pub fn check(context: &Context) -> Vec<Finding> {
    let facts = context.index.facts;
    let jobs = facts
        .jobs
        .values()
        .filter(|job| context.index.is_due(job) && !context.index.is_blind_to(&job.key.namespace));
    let registered = Lookalikes::of(facts);
    jobs.filter_map(|job| finding(context, job, &registered))
        .collect()
}

fn finding(context: &Context, job: &Job, registered: &Lookalikes) -> Option<Finding> {
    let asked = job.groups().iter().flat_map(|group| {
        group
            .volumes
            .iter()
            .flat_map(|request| request.ids(group.count))
    });
    let missing: BTreeSet<_> = asked
        .map(|id| Key::new(&job.key.namespace, id))
        .filter(|key| context.state.volumes.get(&Ref::volume(key)).is_none())
        .collect();
    missing.first()?;
    let (this, report) = (
        Ref::job(&job.key),
        context.state.jobs.get(&Ref::job(&job.key))?,
    );
    let refused = context
        .index
        .evaluation_of(&job.key)
        .filter(|evaluation| !evaluation.failures.is_empty());
    let since = context.overdue(
        Code::VolumeMissing,
        &this,
        refused.map(|evaluation| evaluation.created_at),
    )?;
    let summary = say!(
        "Job {} asks for {}, which namespace {} does not have. {}",
        &this,
        Sentence::list(missing.iter().map(Ref::volume)),
        &job.key.namespace,
        if report.running > 0 {
            "What runs of it goes on, and nothing new can be placed."
        } else {
            "It cannot be placed."
        },
    );
    let (evidence, cures): (Vec<_>, Vec<_>) = missing
        .iter()
        .take(MOST_EXPLAINED)
        .map(|key| explain(context, job, key, registered))
        .unzip();
    let text =
        "Register it under exactly that ID. If csiwatch deregistered it, its page can restore it.";
    let register = Remedy::with_file(text, "volume register", &Ref::volume(missing.first()?));
    let (uncreatable, controllers): (Vec<_>, Vec<_>) =
        without_controller(context).into_iter().unzip();
    Some(
        Finding::new(
            Code::VolumeMissing,
            Severity::Critical,
            &this,
            since,
            summary,
        )
        .related(&missing.iter().map(Ref::volume).collect::<Vec<_>>())
        .evidence(evidence.into_iter().chain(uncreatable))
        .remedies(
            cures
                .into_iter()
                .chain(controllers)
                .flatten()
                .chain([register]),
        )
        .remedies(context.try_again(report, "Once it is there")),
    )
}

/// The plugins by which no volume can be created, though their driver could do it. Nothing says whose the volume is.
fn without_controller(context: &Context) -> Vec<(Evidence, Option<Remedy>)> {
    let offers_controller = |plugin: &PluginReport| {
        let detail = context
            .index
            .facts
            .plugins
            .get(&(&plugin.this).into())
            .and_then(|it| it.detail.as_ref());
        detail.is_some_and(|it| it.nodes.values().any(|node| node.driver.offers_controller))
    };
    let lacking = context.plugins().filter(|it| {
        it.controllers.healthy == 0 && (it.controllers.required || offers_controller(it))
    });
    let explain = |plugin: &PluginReport| {
        let text = say!(
            "No controller of {} runs, so `nomad volume create` fails for that plugin.",
            &plugin.this
        );
        (
            Evidence::new(text).drawn_from([&plugin.this]),
            context.undo_change_of_role(plugin, Role::Controller),
        )
    };
    lacking.take(MOST_EXPLAINED).map(explain).collect()
}

fn explain(
    context: &Context,
    job: &Job,
    wanted: &Key,
    registered: &Lookalikes,
) -> (Evidence, Option<Remedy>) {
    let absent = say!("{} is not registered.", Ref::volume(wanted));
    let edit = |text: Sentence| {
        Some(Remedy::with_file(
            text.then(" Then submit the job."),
            "job run",
            &Ref::job(&job.key),
        ))
    };
    let had_it = |alloc: &&&Allocation| {
        alloc.got_its_volumes() && alloc.volumes().any(|(key, _)| key == *wanted)
    };
    if let Some(user) = context.index.allocations_of(&job.key).iter().rfind(had_it) {
        return (
            Evidence::new(say!(
                "{} Allocation {} had it, so it has been deregistered or deleted since.",
                absent,
                user.to_ref()
            )),
            None,
        );
    }
    if wanted.id.contains("${") {
        let cure = edit("Name the volume outright, or use per_alloc for one each.".into());
        return (
            Evidence::new(absent.then(" Nomad fills in no variables in a volume's source.")),
            cure,
        );
    }
    let Some((likeness, other)) = registered
        .nearest(wanted)
        .map(|(likeness, key)| (likeness, Ref::volume(key)))
    else {
        return (Evidence::new(absent), None);
    };
    let (how, cure) = match likeness {
        Likeness::Named => (
            "and has that name or external ID, but a job must give the ID",
            edit(say!("Set the source to {}.", &other)),
        ),
        Likeness::Unindexed => (
            "but per_alloc appends the allocation's index",
            edit("Drop per_alloc, unless each allocation needs a volume of its own.".into()),
        ),
        Likeness::Indexed => (
            "but the job does not set per_alloc",
            edit("Set per_alloc = true.".into()),
        ),
        Likeness::Earlier => (
            "but per_alloc needs one for each index up to the count",
            None,
        ),
        Likeness::Elsewhere => (
            "but a job can use only its own namespace",
            edit(say!("Move the job to the namespace of {}.", &other)),
        ),
        Likeness::Misspelt(_) => (
            "which is spelt differently. That it was meant is a guess",
            edit(say!("If {} was meant, set the source to it.", &other)),
        ),
    };
    (
        Evidence::new(say!("{} {} exists, {}.", absent, &other, how)).drawn_from([&other]),
        cure,
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_wanted_volume_and_names_a_near_miss() {
        let each = |s: &mut Scene| s.group("web").volumes[0].per_alloc = true;
        cases!(s = Scene::usual(), s.findings(Code::VolumeMissing);
            "registered": s.asker("web", "db") => "",
            "missing": s.asker("web", "data") => "critical web | asks for data | !exists | related [data]",
            "no controller runs": s.asker("web", "data").fingerprint(Role::Node, "n0").driver.offers_controller = true
                => "critical web | No controller of disk runs, so `nomad volume create` fails | register -namespace default VOLUME_FILE",
            "just refused": s.asker("web", "data").refuse("web", "CSI words", 59) => "",
            "refused": s.asker("web", "data").refuse("web", "CSI words", 60) => "critical web | for 60 s",
            "stopped": s.asker("web", "data").stop_job("web") => "",
            "out of sight": s.asker("web", "data").gap(Scope::Namespace("default".into())) => "",
            "in capitals": s.asker("web", "DB") => "critical web | db exists, which is spelt differently",
            "a typo": s.writer("postgres", "n1").asker("web", "postgers") => "critical web | postgres exists | a guess | If postgres was meant",
            "too far off": s.asker("web", "dc") => "critical web | !exists",
            "another number": s.writer("shard-10", "n1").asker("web", "shard-11") => "critical web | !exists",
            "its external ID": s.asker("web", "ext-db") => "critical web | must give the ID | Set the source to db",
            "a variable": s.asker("web", "db-${NOMAD_ALLOC_INDEX}") => "critical web | fills in no variables",
            "too few": s.writer("db[0]", "n1").asker("web", "db").scale("web", 2).with(each) => "critical web | asks for db[1] | one for each index | !Drop per_alloc",
            "taken from under it": s.event("a2", "Started", 500).deregister("db") => "critical db | What runs of it goes on | a2 had it",
            "per_alloc": s.asker("web", "db").with(each)
                => "critical web | asks for db[0] | appends the allocation's index",
            "no per_alloc": s.writer("data[0]", "n1").asker("web", "data") => "critical web | does not set per_alloc",
            "another namespace": s.asker("covert", "db") => "critical covert-team/covert | only its own namespace | related [covert-team/db]",
            "nothing like it there": s.asker("covert", "data") => "critical covert-team/covert | !exists",
        );
    }
}
