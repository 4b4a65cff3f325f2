//! `grow-volume`: has Nomad grow a disk and its file system, and checks that both did, and that
//! the volume kept its spec and its claims.

use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{Bug, Feature, FileSystem, VolumeSpec, is_clearly_larger, is_far_smaller};
use crate::names::Ref;
use crate::plans::blocker::Blocker;
use crate::plans::intent::Intent;
use crate::plans::plan::{NO_SECRETS, Plan};
use crate::plans::runs::{Outcome, Review};
use crate::plans::size::{Size, present_size};
use crate::plans::steps::{Agreement, Call, Goal, Growth, Progress, Step};
use crate::report::Report;
use crate::state::{ClaimState, PluginReport, VolumeReport};
use crate::text::bytes;

/// A size of this many times the present one may be a slip of the unit.
const SUSPICIOUS_FACTOR: u64 = 10;

pub fn plan(plan: &mut Plan, report: &Report, intent: &Intent) {
    let Some((volume, plugin)) = plan.target_volume(report) else {
        return;
    };
    if !plan.require_support(report, &plugin.this, Feature::GrowDisks) {
        return;
    }
    let measured = report.facts.disks.file_systems.get(&volume.spec().key);
    if measured.is_some_and(|it| it.is_shared) {
        return plan.block(Blocker::SharedFileSystem);
    }
    require_node_plugins(plan, volume, plugin);

    // A button has no size yet, and the plan that it opens asks for one. So it tries only the guards.
    let wanted = match &intent.size {
        None if plan.first_blocker_only => 0,
        size => match new_size(size.as_deref(), volume, measured) {
            Ok(wanted) => wanted,
            Err(blocker) => return plan.block(blocker),
        },
    };
    plan.size_bytes = Some(wanted);
    plan.options
        .insert("size".into(), Size::Bytes(wanted).to_string());
    plan.summary = Some(match present_size(volume, measured) {
        Some(present) if present < wanted => say!(
            "{} grows from {} to {}. It can never shrink again.",
            &volume.this,
            bytes(present),
            bytes(wanted)
        ),
        Some(_) => say!(
            "Nomad and the file system of {} catch up with its disk of {}.",
            &volume.this,
            bytes(wanted)
        ),
        None => say!(
            "{} grows to {}. It can never shrink again.",
            &volume.this,
            bytes(wanted)
        ),
    });
    let spec = grown_spec(plan, volume.spec(), wanted);
    check_the_size(plan, volume, measured, wanted);
    ask_for_what_nomad_hides(plan, volume);
    warn_of_missed_file_systems(plan, report, volume);

    let growth = Box::new(Growth {
        spec,
        by_create: report
            .facts
            .supports(&volume.spec().plugin, Feature::CreateDisks),
    });
    let agreement = Agreement {
        volume: volume.this.clone(),
        bytes: wanted,
        since: report.judged_at,
        file_system_above: match measured {
            Some(it) if intent.resolved.is_measured => Some(size_to_exceed(volume, it, wanted)),
            _ => None,
        },
    };
    plan.file_system_above = agreement.file_system_above;
    plan.steps = vec![
        grow(plan, growth),
        check_claims(&volume.this),
        check_sizes(agreement),
    ];
}

/// Nomad has each holder's node grow the file system, and forgets the new size if one cannot.
fn require_node_plugins(plan: &mut Plan, volume: &VolumeReport, plugin: &PluginReport) {
    for claim in volume
        .claims
        .iter()
        .filter(|claim| claim.state == ClaimState::Live)
    {
        if let Some(node) = &claim.node
            && !plugin.nodes.serves(node)
        {
            plan.block(Blocker::CannotGrowOn {
                plugin: &plugin.this,
                node,
            });
        }
    }
}

/// The size may equal the provider's, which lets Nomad catch up. Nomad does nothing for a size that
/// it has, or has been asked for already.
fn new_size(
    size: Option<&str>,
    volume: &VolumeReport,
    measured: Option<&FileSystem>,
) -> Result<u64, Blocker<'static>> {
    let present = present_size(volume, measured);
    let size: Size = size
        .and_then(|text| text.parse().ok())
        .ok_or(Blocker::SizeUnknown)?;
    let wanted = match size.applied_to(present) {
        Some(wanted) => wanted,
        None if present.is_none() => return Err(Blocker::SizeUnknown),
        None => return Err(Blocker::TooLarge),
    };
    let in_nomad = volume
        .spec()
        .capacity
        .max(volume.spec().capacity_min)
        .max(0)
        .unsigned_abs();
    // A file system that is larger than its disk is said to be shows that the disk has grown.
    let on_disk = present.max(measured.map(|it| it.bytes)).unwrap_or(0);
    if wanted <= in_nomad || wanted < on_disk {
        return Err(Blocker::NotLarger {
            wanted,
            present: on_disk.max(in_nomad),
        });
    }
    Ok(wanted)
}

fn grown_spec(plan: &mut Plan, spec: &VolumeSpec, wanted: u64) -> VolumeSpec {
    let mut grown = VolumeSpec {
        capacity_min: wanted.cast_signed(),
        ..spec.clone()
    };
    if spec.capacity_max > 0 && spec.capacity_max < grown.capacity_min {
        grown.capacity_max = grown.capacity_min;
        let text = "Its capacity_max of {} is raised to the new size.";
        plan.warn(
            "maximum-raised",
            say!(text, bytes(spec.capacity_max.unsigned_abs())),
        );
    }
    grown
}

fn check_the_size(
    plan: &mut Plan,
    volume: &VolumeReport,
    measured: Option<&FileSystem>,
    wanted: u64,
) {
    if let Some(present) = present_size(volume, measured)
        && wanted / present.max(1) >= SUSPICIOUS_FACTOR
    {
        plan.warn(
            "much-larger",
            format!(
                "That is {} times its size. Check the unit.",
                wanted / present.max(1)
            ),
        );
    }
    // A driver that sets a quota would set a smaller one, too.
    if volume.disk_size().is_none() && !measured.is_some_and(|it| is_far_smaller(it.bytes, wanted))
    {
        let text = "I have checked that disk {} has no more than {} now. Neither Nomad nor the provider gives its size.";
        plan.ask(
            "disk-is-smaller",
            say!(text, &volume.spec().external_id, bytes(wanted)),
        );
    }
}

/// Nomad replaces the secrets and the mount flags with what it is sent, and returns neither.
fn ask_for_what_nomad_hides(plan: &mut Plan, volume: &VolumeReport) {
    plan.ask(
        NO_SECRETS,
        "This volume has no secrets. If it has any and I do not give them, Nomad erases them."
            .into(),
    );
    let has_flags = volume.spec().has_mount_flags;
    plan.needs_mount_flags = Some(has_flags);
    if has_flags {
        let check = if volume.claims.is_empty() {
            "Nomad stores whatever you give"
        } else {
            "Nomad refuses any others"
        };
        plan.warn(
            "mount-flags-needed",
            format!("It has mount flags, which Nomad never returns. Give exactly those: {check}."),
        );
    }
}

fn warn_of_missed_file_systems(plan: &mut Plan, report: &Report, volume: &VolumeReport) {
    let cluster = &report.facts.cluster;
    if volume.claims.is_empty() {
        let text = "It is not mounted, so Nomad grows only the disk. Its file system stays small unless the driver grows it at the next mount. \
                    If you can, start its job first.";
        plan.warn("not-mounted", text);
    } else if cluster.may_have(Bug::GrowsAtWrongPath)
        && !cluster.is_before(Bug::SharesStagingPaths.fix().release)
    {
        let text = "Before {}, Nomad gives the node plugin a wrong staging path. Some drivers then fail to grow the file system.";
        plan.warn(
            "wrong-staging-path",
            say!(text, Bug::GrowsAtWrongPath.fixed_in()),
        );
    }
    for other in volume.disk.volumes.iter().filter(|it| **it != volume.this) {
        plan.warn("same-disk", say!("{} is the same disk. Nomad keeps its old size, and grows no file system for its holders.", other));
    }
}

/// A file system may have followed its disk already, when only Nomad is behind.
fn size_to_exceed(volume: &VolumeReport, measured: &FileSystem, wanted: u64) -> u64 {
    let disk = volume.disk_size().unwrap_or(measured.bytes);
    if is_clearly_larger(wanted, disk) {
        measured.bytes
    } else {
        0
    }
}

fn grow(plan: &Plan, growth: Box<Growth>) -> Step {
    let size = bytes(growth.spec.capacity_min.unsigned_abs());
    let advice = "Check the secrets, the mount flags and the plugin's logs. Many providers take only whole GiB. \
                  If the disk has grown, growing it to the same size again finishes the work.";
    Step::new(say!(
        "Grow it to {}, with the rest of its spec as it is",
        size
    ))
    .calling(Call::Grow(growth.clone()))
    .with_secrets()
    .until(Goal::Grown(growth), 10)
    .or_try(plan.again(advice))
}

fn check_claims(volume: &Ref) -> Step {
    Step::new("Check that no claim was erased")
        .until(Goal::ClaimsKept(volume.clone()), 90)
        .checking_for_harm()
        .or_try(Remedy::advice(STOP_THE_UNCLAIMED))
}

const STOP_THE_UNCLAIMED: &str = "Stop that allocation's job now, and let nothing else start with this volume until it has ended. \
                                  When it runs again, it takes a new claim.";

fn check_sizes(agreement: Agreement) -> Step {
    let advice = "Read the node plugin's log. Grow the file system on its node with resize2fs or xfs_growfs, or grow the volume a little more.";
    let advice = Remedy::action(advice, Action::GrowVolume, &agreement.volume);
    Step::new("See the provider and the file system agree")
        .until(Goal::SizesAgree(agreement), 30)
        .or_try(advice)
}

pub fn review(review: &mut Review) -> Outcome {
    let (run, report, volume) = (review.run, review.report, review.target);
    let (Some(listed), Some(wanted)) = (report.volumes.get(volume), run.plan.size_bytes) else {
        return review.target_is_gone();
    };
    if let Progress::Waiting(erased) | Progress::Missed(erased) =
        Goal::ClaimsKept(volume.clone()).progress(report)
    {
        review.wait_for(erased.then(" ").then(STOP_THE_UNCLAIMED));
    }
    // A crash can have lost the earlier figures, so the plan has the size that must be exceeded. A
    // file system that only came to be measured later must at least be measured again.
    let is_measured = report.facts.disks.file_systems.contains_key(&volume.key());
    let agreement = Agreement {
        volume: volume.clone(),
        bytes: wanted,
        since: run.planned_at,
        file_system_above: run.plan.file_system_above.or(is_measured.then_some(0)),
    };
    match Goal::SizesAgree(agreement).progress(report) {
        Progress::Met(seen) | Progress::Settling(_, seen) => {
            review.done(seen);
            Outcome::Reached
        }
        // Nomad does nothing for the same size again, so the new plan suggests another.
        Progress::Waiting(left) if listed.spec().size() >= Some(wanted) => {
            review.offer(Remedy::action(left, Action::GrowVolume, volume));
            Outcome::NotReached
        }
        Progress::Waiting(left) | Progress::Missed(left) => {
            review.offer_again(say!(
                "It was to grow to {}, and Nomad may still be at work. {}",
                bytes(wanted),
                left
            ));
            Outcome::NotReached
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::plans::{self, Call, Run, Unconfirmed};
    use crate::testing::*;

    #[test]
    fn it_needs_support_a_disk_of_its_own_and_claims_at_rest() {
        cases!(s = Scene::growable(), s.planned(&grow("db", "2GiB"));
            "in use": () => "allowed, asks no-secrets | from 1.0 GiB to 2.0 GiB | nomad volume create",
            "idle": s.exit("a2", 500).stop_job("db") => "allowed, asks no-secrets, warns not-mounted",
            "a driver that cannot create": s.fingerprint(Role::Controller, "n1").driver.creates_disks = false => "allowed, asks no-secrets | nomad volume register",
            "a driver that cannot grow": s.fingerprint(Role::Controller, "n1").driver.grows_disks = false => "not-supported | Plugin disk cannot grow",
            "the last Nomad that cannot": s.version("1.6.2") => "not-supported | came with Nomad 1.6.3",
            "the first that can": s.version("1.6.3") => "allowed, asks no-secrets",
            "one with a wrong path": s.version("1.9.7") => "allowed, asks no-secrets, warns wrong-staging-path",
            "an unknown Nomad": s.facts.cluster.version = None => "unreadable",
            "no controller": s.fingerprint(Role::Controller, "n1").healthy = false => "controller-down",
            "no node plugin": s.end("a0", 500).fingerprint(Role::Node, "n0").healthy = false => "node-plugin-down",
            "a folder": s.folder("db") => "shared-file-system",
            "unread": s.exit("a2", 500).stop_job("db").hide_claims("db") => "unreadable",
            "with flags": s.volume("db").spec.has_mount_flags = true => "allowed, asks no-secrets, warns mount-flags-needed",
            "with a twin": s.twin("copy").stop_job("copy") => "allowed, asks no-secrets, warns same-disk",
            "a holder that starts": s.wait("a2", 1) => "claim-changing | about to take",
            "one that has yet to claim": s.wait("a2", 1).release("a2") => "claim-changing",
            "a job that waits for it": s.exit("a2", 500) => "claim-changing | stop-job db",
            "a job that its holder keeps out": s.job_asking_for("web", "db") => "allowed, asks no-secrets",
            "a writer that its reader lets in": s.read_in("db", AccessMode::MultiNodeSingleWriter).job_asking_for("web", "db") => "claim-changing | stop-job web",
            "a holder that stops": s.signal("a2", 1) => "claim-changing | being released",
            "a holder out of reach": s.node_down("n0", 1) => "holder-lost",
            "a lost holder": s.crash("n0", 100).stop_job("db") => "holder-lost | detach-volume db",
            "whose claim is gone": s.with(|s| s.fingerprint(Role::Controller, "n1").attaches = Some(false)).seen(200).crash("n0", 100).seen(100).release("a2").stop_job("db") => "holder-lost | confirm-stopped db",
            "a task without its claim": s.release("a2") => "still-runs",
            "a lost holder of another volume": s.writer("web", "n1").lose("a4", 100).stop_job("web") => "allowed, asks no-secrets, asks holder-has-stopped",
        );
    }

    #[test]
    fn the_claims_are_checked_even_if_the_call_fails() {
        let plan = Scene::growable().plan(&grow("db", "2GiB"));
        assert_eq!(
            joined(plan.steps.iter().map(|it| it.work.checks_for_harm)),
            "false, true, false"
        );
    }

    #[test]
    fn it_never_shrinks() {
        cases!(s = (Scene::growable(), "2GiB"), s.0.planned(&grow("db", s.1));
            "smaller": s.1 = "1GB" => "not-larger",
            "the same": s.1 = "1GiB" => "not-larger",
            "a share more": s.1 = "+50%" => "allowed, asks no-secrets | to 1.5 GiB",
            "a slip of the unit": s.1 = "2TiB" => "allowed, asks no-secrets, warns much-larger",
            "beyond any disk": s.1 = "+999999999999999%" => "too-large",
            "smaller than at the provider": s.0.size_at_provider("db", 3_072) => "not-larger | has 3.0 GiB",
            "as at the provider": s.0.size_at_provider("db", 2_048) => "allowed, asks no-secrets | catch up",
            "a share of the provider's": (s.0.size_at_provider("db", 2_048), s.1 = "+50%") => "allowed, asks no-secrets | to 3.0 GiB",
            "smaller than its file system": s.0.file_system("db", 2_900, 1_024) => "not-larger",
            "what Nomad was asked for": s.0.volume("db").spec.capacity_min = 2 << 30 => "not-larger",
            "past its maximum": s.0.volume("db").spec.capacity_max = 1 << 30 => "allowed, asks no-secrets, warns maximum-raised",
            "of unknown size": s.0.size("db", 0) => "allowed, asks disk-is-smaller, asks no-secrets",
            "with a far smaller file system": s.0.size("db", 0).file_system("db", 900, 1_024) => "allowed, asks no-secrets",
            "a share of the unknown": (s.0.size("db", 0), s.1 = "+50%") => "size-unknown",
        );
    }

    #[test]
    fn only_the_limits_of_the_spec_change() {
        for (before, after) in [(0, 0), (1 << 30, 2 << 30), (9 << 30, 9 << 30)] {
            let mut scene = Scene::growable();
            scene.volume("db").spec.capacity_max = before;
            let plan = scene.plan(&grow("db", "2GiB"));
            let Some(Call::Grow(growth)) = &plan.steps[0].work.call else {
                panic!("{plan:?}");
            };
            let spec = scene.volume("db").spec.clone();
            assert_eq!(
                growth.spec,
                VolumeSpec {
                    capacity_min: 2 << 30,
                    capacity_max: after,
                    ..spec
                }
            );
        }
    }

    #[test]
    fn secrets_stand_in_for_the_acknowledgement_and_flags_must_be_as_they_were() {
        let mut scene = Scene::growable();
        let mut plan = scene.plan(&grow("db", "2GiB"));
        assert!(matches!(
            plan.check_confirmation("db", &[]),
            Err(Unconfirmed::Acknowledgement(_))
        ));
        plan.note_secrets_given();
        assert_eq!(plan.check_confirmation("db", &[]), Ok(()));
        assert_eq!(
            [&[][..], &["ro"]].map(|flags| plan.check_mount_flags(flags)),
            [Ok(()), Err(Unconfirmed::UnwantedMountFlags)]
        );

        scene.volume("db").spec.has_mount_flags = true;
        let plan = scene.plan(&grow("db", "2GiB"));
        let given = [&[][..], &[" "], &["[REDACTED]"], &["ro"]]
            .map(|flags| plan.check_mount_flags(flags).is_ok());
        assert_eq!(given, [false, false, false, true]);
    }

    #[test]
    fn what_is_left_of_an_interrupted_grow_is_read_from_nomad() {
        let start = Scene::growable();
        let run = Run::new(
            "id".into(),
            start.plan(&grow("db", "2GiB")),
            "us".into(),
            None,
            ago(5),
        );
        let left = |scene: &Scene| {
            let work = plans::remaining_work(&run, &scene.report());
            format!(
                "{} left | {}",
                work.left.len(),
                joined(work.left.iter().map(|it| &it.text))
            )
        };
        cases!(s = start, left(&s);
            "not grown": () => "1 left | was to grow to 2.0 GiB",
            "grown": s.size("db", 2_048) => "0 left",
            "not measured since": s.file_system("db", 960, 1_024).size("db", 2_048) => "1 left | not been measured",
            "without its file system": s.size("db", 2_048).file_system("db", 960, 2_048) => "1 left | file system still has",
            "with a claim erased": s.size("db", 2_048).release("a2") => "1 left | erased a claim",
        );
    }
}
