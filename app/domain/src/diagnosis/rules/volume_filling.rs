//! `volume-filling`: a file system has passed a threshold of its space or its inodes, or will soon be full.
//!
//! The finding names only the threshold. A view adds the figures, which change too often to be part of a report.

use std::collections::BTreeMap;

use super::shared::{describe_host_volumes, host_volumes_in, seen_at_path, steady_subject};
use crate::code::Code;
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::{Bug, Cluster, Filling, Limit, Resource, Source};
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

const GIB: u64 = 1 << 30;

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
    } else {
        finding = finding.remedies(grow(context, volume));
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

fn grow(context: &Context, volume: &VolumeReport) -> Vec<Remedy> {
    let cluster = &context.index.facts.cluster;
    let plugin_can_grow = context
        .plugin_detail(&volume.plugin)
        .is_some_and(|detail| detail.controllers.values().any(|it| it.driver.grows_disks));
    let why_not = if !plugin_can_grow {
        say!("Plugin {} cannot grow a volume", &volume.plugin)
    } else if cluster.is_before([1, 6, 3]) {
        "Before 1.6.3 Nomad cannot grow a volume".into()
    } else {
        return grow_through_nomad(cluster, volume);
    };
    let disk = Sentence::detail_of(&volume.this, &volume.spec().external_id);
    let text = "{}. Grow disk {} at your storage provider, then its file system on the node, with resize2fs or xfs_growfs.";
    vec![Remedy::advice(say!(text, why_not, disk))]
}

/// The steps that grow the volume by half.
fn grow_through_nomad(cluster: &Cluster, volume: &VolumeReport) -> Vec<Remedy> {
    let spec = volume.spec();
    let size = match volume.size() {
        Some(bytes) => format!("{}GiB", bytes.saturating_add(bytes / 2).div_ceil(GIB)),
        None => "SIZE".into(),
    };
    let mut snippet = format!("capacity_min = \"{size}\"\ncapacity_max = \"{size}\"");
    // While the volume is in use, Nomad refuses a file whose mount options differ from the stored ones. To Nomad, a missing
    // block differs from an empty one.
    if spec.fs_type.is_empty() && !spec.has_mount_flags {
        snippet += "\nmount_options {}";
    }
    let erased = if cluster.may_have(Bug::GrowingErasesContext) {
        "secrets and its context"
    } else {
        "secrets"
    };
    let change = "Grow it: set these in its volume file. Keep its {} there, or Nomad erases them, and leave its mount options as they are.";
    let apply = "Apply that file. This also makes Nomad free every dead claim.";
    // Nomad learns a capacity only when it creates or grows a volume, so a volume without one was registered.
    let command = if spec.size().is_some() {
        "volume create"
    } else {
        "volume register"
    };
    vec![
        Remedy::advice(say!(change, erased)).with_snippet(snippet),
        Remedy::with_file(apply, command, &volume.this),
    ]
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
            "its plugin can grow it": s.with(expands).volume("db").spec.capacity = 5 << 30
                => "warning db | capacity_min = \"8GiB\" | Keep its secrets | mount_options {} | nomad volume create -namespace default VOLUME_FILE",
            "of no known size": s.with(expands) => "warning db | \"SIZE\"",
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
