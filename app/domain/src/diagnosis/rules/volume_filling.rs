use std::collections::BTreeMap;

use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{Bug, Filling, Limit, Resource, Role};
use crate::names::Ref;
use crate::state::VolumeReport;
use crate::text::{Sentence, span};

const GIB: u64 = 1 << 30;

/// One for each file system. It names the threshold, and a view adds the figures, which change too often for a report.
pub fn check(context: &Context) -> Vec<Finding> {
    let mut by_file_system = BTreeMap::<_, Vec<_>>::new();
    for (key, filling) in &context.index.facts.disks.filling {
        let volume = context.state.volumes.get(&Ref::volume(key));
        by_file_system
            .entry(&filling.first)
            .or_default()
            .extend(volume.map(|volume| (volume, filling)));
    }
    by_file_system
        .into_values()
        .filter_map(|volumes| finding(context, &volumes))
        .collect()
}

fn finding(context: &Context, volumes: &[(&VolumeReport, &Filling)]) -> Option<Finding> {
    let (volume, filling) = (
        volumes.first()?.0,
        volumes
            .iter()
            .map(|(_, it)| *it)
            .min_by_key(|it| it.severity)?,
    );
    let since = context.overdue(Code::VolumeFilling, &volume.this, None)?;
    let all = || volumes.iter().map(|(it, _)| &it.this);
    let is_shared = volumes.len() > 1 || filling.is_shared;
    let subject = if is_shared {
        say!("The file system under {}", Sentence::list(all()))
    } else {
        say!("Volume {}", &volume.this)
    };
    let summary = match (filling.limit, filling.of) {
        (Limit::Percent(percent), Resource::Space) => {
            say!("{} is past {}% full.", subject, percent.to_string())
        }
        (Limit::Percent(percent), Resource::Inodes) => {
            say!(
                "{} is past {}% of its inodes.",
                subject,
                percent.to_string()
            )
        }
        (Limit::FullWithin(time), of) => {
            say!(
                "{} will run out of {} within {}, as it grows now.",
                subject,
                of.to_string(),
                span(time)
            )
        }
    };
    let free = match filling.of {
        Resource::Space => "Delete what is not needed.",
        Resource::Inodes => {
            "Delete files that are not needed. Each takes an inode, however small it is."
        }
    };
    let shared = "Each volume there is a folder of that file system, so the figures are of all that it holds.";
    let grow = match is_shared {
        true => vec![Remedy::advice(
            "Grow that file system. A larger capacity for one volume gives it no room.",
        )],
        false => grow(context, volume),
    };
    Some(
        Finding::new(
            Code::VolumeFilling,
            filling.severity,
            &volume.this,
            since,
            summary,
        )
        .related(all().chain(volumes.iter().flat_map(|(it, _)| &it.jobs)))
        .evidence(is_shared.then(|| Evidence::new(shared.into())))
        .remedies(grow.into_iter().chain([Remedy::advice(free)])),
    )
}

fn grow(context: &Context, volume: &VolumeReport) -> Vec<Remedy> {
    let facts = context.index.facts;
    let detail = facts
        .plugins
        .get(&volume.spec().plugin)
        .and_then(|it| it.detail.as_ref());
    let can_grow = detail.is_some_and(|it| {
        it.fingerprints(Role::Controller)
            .values()
            .any(|it| it.driver.grows_disks)
    });
    if !can_grow || facts.cluster.is_before([1, 6, 3]) {
        let who = if can_grow {
            "Before 1.6.3 Nomad cannot grow a volume".into()
        } else {
            say!("Plugin {} cannot grow a volume", &volume.plugin)
        };
        let text = "{}. Grow disk {} at your storage provider, then its file system on the node, with resize2fs or xfs_growfs.";
        return vec![Remedy::advice(say!(
            text,
            who,
            Sentence::detail_of(&volume.this, &volume.spec().external_id)
        ))];
    }
    let size = volume.size().map_or("SIZE".into(), |bytes| {
        format!("{}GiB", bytes.saturating_add(bytes / 2).div_ceil(GIB))
    });
    let spec = volume.spec();
    let mut snippet = format!("capacity_min = \"{size}\"\ncapacity_max = \"{size}\"");
    // While the volume is in use, Nomad refuses a file whose mount options differ, and no block differs from an empty one.
    if spec.fs_type.is_empty() && !spec.has_mount_flags {
        snippet += "\nmount_options {}";
    }
    let erased = if facts.cluster.may_have(Bug::GrowingErasesContext) {
        "secrets and its context"
    } else {
        "secrets"
    };
    let change = say!(
        "Grow it: set these in its volume file. Keep its {} there, or Nomad erases them, and leave its mount options as they are.",
        erased
    );
    let apply = "Apply that file. This also makes Nomad free every dead claim.";
    // Nomad learns a capacity from the provider, when it creates or grows a volume.
    let command = if spec.size().is_some() {
        "volume create"
    } else {
        "volume register"
    };
    vec![
        Remedy {
            snippet: Some(snippet),
            ..Remedy::advice(change)
        },
        Remedy::with_file(apply, command, &volume.this),
    ]
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_names_the_threshold_and_shows_how_to_grow_the_volume() {
        let expands =
            |s: &mut Scene| s.fingerprint(Role::Controller, "n1").driver.grows_disks = true;
        cases!(s = Scene::with_controller().with(|s| _ = s.filling("db")), s.findings(Code::VolumeFilling);
            "full": () => "warning db | Volume db is past 85% full | disk cannot grow | ext-db | resize2fs | related [db]",
            "inodes": s.filling("db").of = Resource::Inodes => "warning db | past 85% of its inodes | takes an inode",
            "soon": s.filling("db").limit = Limit::FullWithin(GRACE * 60) => "warning db | run out of space within 60 min",
            "its plugin can grow it": s.with(expands).volume("db").spec.capacity = 5 << 30
                => "warning db | capacity_min = \"8GiB\" | Keep its secrets | mount_options {} | nomad volume create -namespace default VOLUME_FILE",
            "of no known size": s.with(expands) => "warning db | \"SIZE\"",
            "an old Nomad": s.with(expands).version("1.6.2") => "warning db | Before 1.6.3 | !capacity_min",
            "a folder": s.with(expands).filling("db").is_shared = true => "warning db | file system under db | is a folder | !capacity_min",
            "with another": s.writer("web", "n0").with(|s| s.filling("web").first = key("db")).filling("web").severity = Severity::Critical
                => "critical db | under db and web",
            "beside another": s.writer("web", "n0").filling("web") => "warning db, warning web",
        );
        cases!(s = Scene::usual(), s.health(&volume("db"));
            "critically": s.filling("db").severity = Severity::Critical => "degraded",
        );
    }
}
