//! `volume-filling`: a file system has passed a threshold of its space or its inodes, or will soon be full.
//!
//! The finding names only the threshold. A view adds the figures, which change too often to be part of a report.

use std::collections::BTreeMap;

use super::shared::{
    describe_host_volumes, finish_growing, grow, host_volumes_in, seen_at_path, steady_subject,
};
use crate::code::Code;
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::{Filling, Limit, Resource, Source, is_clearly_larger};
use crate::names::Ref;
use crate::state::{HostVolumeReport, VolumeReport};
use crate::text::{Sentence, span};

pub const RULE: Rule = Rule {
    code: Code::VolumeFilling,
    title: "{} is filling up",
    needs: &[Source::Volumes],
    caused_by: &[],
    impact: None,
    flags: &[],
    check,
};

/// The filling volumes on one file system.
#[derive(Default)]
struct FileSystem<'a> {
    volumes: Vec<(&'a VolumeReport, &'a Filling)>,
    host_volumes: Vec<(&'a HostVolumeReport, &'a Filling)>,
}

/// Volumes of either kind that are folders of one file system share one finding.
fn check(context: &Context) -> Vec<Finding> {
    let all = &context.index.facts.disks.filling;
    let mut by_file_system = BTreeMap::<_, FileSystem>::new();
    for (key, filling) in all {
        if let Some(volume) = context.state.volumes.get(&Ref::volume(key)) {
            by_file_system
                .entry(&filling.first)
                .or_default()
                .volumes
                .push((volume, filling));
        }
    }
    for (volume, filling) in host_volumes_in(context, all) {
        by_file_system
            .entry(&filling.first)
            .or_default()
            .host_volumes
            .push((volume, filling));
    }
    let mut findings = Vec::new();
    for FileSystem {
        volumes,
        host_volumes,
    } in by_file_system.into_values()
    {
        if volumes.is_empty() {
            findings.extend(of_host_volumes(context, &host_volumes));
        } else {
            findings.extend(finding(context, &volumes, &host_volumes));
        }
    }
    findings
}

fn of_host_volumes(
    context: &Context,
    filling: &[(&HostVolumeReport, &Filling)],
) -> Option<Finding> {
    let harmed = filling.iter().filter(|(volume, _)| volume.can_fill());
    let (_, worst) = harmed.min_by_key(|(_, it)| it.severity)?;
    let volumes: Vec<_> = filling.iter().map(|(volume, _)| *volume).collect();
    let subject = steady_subject(context, RULE.code, &volumes)?;
    let since = context.overdue(RULE.code, &subject.this, None)?;
    let what = say!(
        "The file system under {}",
        describe_host_volumes(subject, &volumes)
    );

    let mut evidence = Vec::new();
    if worst.is_shared {
        let text = "The figures are of all that the file system holds, which can be more than these volumes.";
        evidence.push(Evidence::new(text.into()));
    }
    if seen_at_path(context, subject).is_none() {
        let text = "Nomad's statistics show only block devices, and follow no links. They are of another disk if the path \
                    leads to a network share or through a link.";
        evidence.push(Evidence::new(text.into()));
    }
    let host = by_hand::describe_host(context.state, subject.node.as_ref()?);
    let command = match worst.of {
        Resource::Space => "df -h",
        Resource::Inodes => "df -i",
    };
    let look = Remedy::command(
        say!("On {}, see which file system it is.", host),
        command.into(),
    )
    .with_argument(subject.path.as_ref()?)
    .with_target(&subject.this);
    let grow = "Or grow its disk or its share, and then the file system. Moving a job makes no room, and leaves its data behind.";
    Some(
        RULE.finding(worst.severity, &subject.this, since, summary(what, worst))
            .related(
                volumes
                    .iter()
                    .flat_map(|it| [&it.this].into_iter().chain(&it.jobs).chain(&it.node)),
            )
            .evidence(evidence)
            .remedies([look, delete(worst.of), Remedy::advice(grow)]),
    )
}

fn finding(
    context: &Context,
    volumes: &[(&VolumeReport, &Filling)],
    host_volumes: &[(&HostVolumeReport, &Filling)],
) -> Option<Finding> {
    let (volume, _) = volumes.first()?;
    let (_, worst) = volumes.iter().min_by_key(|(_, it)| it.severity)?;
    let since = context.overdue(RULE.code, &volume.this, None)?;
    let mut names: Vec<_> = volumes.iter().map(|(it, _)| &it.this).collect();
    names.extend(host_volumes.iter().map(|(it, _)| &it.this));
    let is_shared = names.len() > 1 || worst.is_shared;
    let what = if is_shared {
        say!("The file system under {}", Sentence::list(names.clone()))
    } else {
        say!("Volume {}", &volume.this)
    };
    let mut finding = RULE
        .finding(worst.severity, &volume.this, since, summary(what, worst))
        .related(names)
        .related(volumes.iter().flat_map(|(it, _)| &it.jobs))
        .related(host_volumes.iter().flat_map(|(it, _)| &it.jobs));
    if is_shared {
        let text = "Each volume there is a folder of that file system, so the figures are of all that it holds.";
        let advice = "Grow that file system. A larger capacity for one volume gives it no room.";
        finding = finding
            .evidence([Evidence::new(text.into())])
            .remedies([Remedy::advice(advice)]);
    } else if has_room_on_its_disk(context, volume) {
        let text = "Its disk has grown, and its file system has not been seen to follow.";
        finding = finding
            .evidence([Evidence::new(text.into())])
            .remedies(finish_growing(context, volume));
    } else {
        finding = finding.remedies([grow(context, volume)]);
    }
    Some(finding.remedies([delete(worst.of)]))
}

fn delete(resource: Resource) -> Remedy {
    Remedy::advice(match resource {
        Resource::Space => "Delete what is not needed.",
        Resource::Inodes => {
            "Delete files that are not needed. Each takes an inode, however small it is."
        }
    })
}

fn summary(what: Sentence, filling: &Filling) -> Sentence {
    match (filling.limit, filling.of) {
        (Limit::Percent(percent), Resource::Space) => {
            say!("{} is past {}% full.", what, percent.to_string())
        }
        (Limit::Percent(percent), Resource::Inodes) => {
            say!("{} is past {}% of its inodes.", what, percent.to_string())
        }
        (Limit::FullWithin(time), resource) => {
            let text = "{} will run out of {} within {}, as it grows now.";
            say!(text, what, resource.to_string(), span(time))
        }
    }
}

fn has_room_on_its_disk(context: &Context, volume: &VolumeReport) -> bool {
    let Some(measured) = context
        .index
        .facts
        .disks
        .file_systems
        .get(&volume.spec().key)
    else {
        return false;
    };
    let has_grown_since = volume
        .disk_size()
        .zip(measured.disk_bytes)
        .is_some_and(|(now, then)| is_clearly_larger(now, then));
    measured.has_stayed_small || has_grown_since
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_names_the_threshold_and_shows_how_to_grow_the_volume() {
        let expands =
            |s: &mut Scene| s.fingerprint(Role::Controller, "n1").driver.grows_disks = true;
        cases!(s = Scene::with_controller().with(|s| _ = s.filling("db")), describe_findings(&s, Code::VolumeFilling);
            "full": () => "warning db | Volume db is past 85% full | disk cannot grow | ext-db | resize2fs | related [db]",
            "inodes": s.filling("db").of = Resource::Inodes => "warning db | past 85% of its inodes | takes an inode",
            "soon": s.filling("db").limit = Limit::FullWithin(GRACE * 60) => "warning db | run out of space within 60 min",
            "its plugin can grow it": s.with(expands) => "warning db | grow-volume db",
            "grown since it was measured": s.with(expands).file_system("db", 90, 100).size("db", 200) => "warning db | has not been seen to follow | a little more",
            "grown with its disk": s.with(expands).file_system("db", 190, 200).size("db", 200) => "warning db | Grow it. [grow-volume db]",
            "an old Nomad": s.with(expands).version("1.6.2") => "warning db | Before 1.6.3 | steps [advice, advice]",
            "a folder": s.with(expands).filling("db").is_shared = true => "warning db | file system under db | is a folder | steps [advice, advice]",
            "with another": s.writer("web", "n0").with(|s| s.filling("web").first = key("db")).filling("web").severity = Severity::Critical
                => "critical db | under db and web",
            "beside another": s.writer("web", "n0").filling("web") => "warning db, warning web",
        );
        cases!(s = Scene::usual(), s.health(&volume("db"));
            "critically": s.filling("db").severity = Severity::Critical => "degraded",
        );
    }
}
