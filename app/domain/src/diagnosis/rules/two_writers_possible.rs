use crate::facts::Bug;
use jiff::Timestamp;

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::memory::{LostWriter, Tenant};
use crate::names::Ref;
use crate::state::{Disk, DiskUser};
use crate::text::{Sentence, count, exact};

/// No grace applies: the damage is done in the first seconds.
pub fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .disks()
        .filter(|disk| disk.is_contested())
        .flat_map(|disk| findings(context, disk))
        .collect()
}

/// One for each volume of the disk, so that each page shows it. The rest follow from that of the newest writer.
fn findings(context: &Context, disk: &Disk) -> Vec<Finding> {
    let newest = disk
        .lasting_writers()
        .filter(|it| it.is_running())
        .last()
        .and_then(|it| it.volume.clone());
    let successor = disk
        .overlaps
        .iter()
        .find_map(|lost| Some(Ref::volume(&lost.successor.as_ref()?.0)));
    let named = newest
        .into_iter()
        .chain(successor)
        .chain(disk.writers.iter().flat_map(|it| it.volume.clone()));
    let mut volumes: Vec<_> = named
        .filter(|it| disk.volumes.is_empty() || disk.volumes.contains(it))
        .take(1)
        .collect();
    volumes.extend(
        disk.volumes
            .iter()
            .filter(|it| !volumes.contains(it))
            .cloned()
            .collect::<Vec<_>>(),
    );
    let mut findings: Vec<Finding> = Vec::new();
    for volume in &volumes {
        let Some((since, summary)) =
            after_a_loss(context, disk, volume).or_else(|| side_by_side(disk, volume))
        else {
            continue;
        };
        let finding = Finding::new(
            Code::TwoWritersPossible,
            Severity::Critical,
            volume,
            since,
            summary,
        )
        .because(findings.first())
        .related(&disk.volumes)
        .evidence(evidence(disk))
        .remedies(remedies(disk, volume));
        findings.push(finding);
    }
    findings
}

/// For writers of which none is known to have come after another was lost.
fn side_by_side(disk: &Disk, volume: &Ref) -> Option<(Timestamp, Sentence)> {
    let writers: Vec<_> = disk.lasting_writers().collect();
    let named = Sentence::list(writers.iter().map(|writer| writer.describe()));
    let has = if writers.iter().all(|writer| writer.is_running()) {
        "has"
    } else {
        "may have"
    };
    let text = "{} allows one writer, and {} {}: {}. Stop all but one, and check the file system.";
    Some((
        writers.get(1)?.since,
        say!(text, volume, has, count(writers.len(), "writer"), named),
    ))
}

/// The writer that has the disk now, or else the first that got it after the lost one.
fn next_writer(disk: &Disk, lost: &LostWriter) -> Option<Tenant> {
    let (_, first) = lost.successor.as_ref()?;
    let is_another =
        |it: &&DiskUser| it.is_running() && it.allocation.as_ref() != Some(&lost.writer.allocation);
    let mut running = disk.writers.iter().filter(is_another);
    if running
        .clone()
        .any(|it| it.allocation.as_ref() == Some(&first.allocation))
        || lost.stopped_by.is_some()
    {
        return Some(first.clone());
    }
    running
        .next_back()
        .map_or(Some(first.clone()), DiskUser::tenant)
}

fn after_a_loss(context: &Context, disk: &Disk, volume: &Ref) -> Option<(Timestamp, Sentence)> {
    // A client that returns waits for its claim before it looks at its tasks, and reports their old state.
    let reports_blindly = context
        .index
        .facts
        .cluster
        .may_have(Bug::ReturningClientReportsBlindly);
    let since = disk
        .overlaps
        .iter()
        .filter_map(LostWriter::succeeded_at)
        .min()?;
    let lost = disk
        .overlaps
        .iter()
        .max_by_key(|lost| (lost.runs, lost.overlap().is_some()))?;
    let next = next_writer(disk, lost)?;
    let (first, second) = (lost.writer.describe(), next.describe());
    let two = if lost.writer.node.is_some() && lost.writer.node == next.node {
        "Two tasks"
    } else {
        "Two nodes"
    };
    let summary = match (lost.overlap(), lost.stopped_by) {
        (Some((from, _)), _) if reports_blindly && !lost.was_seen_running => say!(
            "{} may have written to {}. Nomad gave it to {} at {}, and {} was reported as running after that. \
             Before Nomad 1.6 a client reports that even after a reboot: look on its host, and check the file system.",
            two,
            volume,
            second,
            exact(from),
            first,
        ),
        (Some((from, None)), _) => say!(
            "{} have {} now: {} and {} have both run since {}. Stop one, and check the file system.",
            two,
            volume,
            first,
            second,
            exact(from),
        ),
        (Some((from, Some(to))), _) => say!(
            "{} had {} at once: {} and {} both ran from {} to {}. Check the file system.",
            two,
            volume,
            first,
            second,
            exact(from),
            exact(to),
        ),
        (None, Some(by)) => say!(
            "{} may have written to {}. Nomad gave it to {} at {}, and {} stopped at some time before {}.",
            two,
            volume,
            second,
            exact(since),
            first,
            exact(by),
        ),
        (None, None) => say!(
            "{} may be writing to {}. Nomad gave it to {}, though nothing shows that {} has stopped.",
            two,
            volume,
            second,
            first,
        ),
    };
    Some((since, summary))
}

fn evidence(disk: &Disk) -> Vec<Evidence> {
    let mut all = Vec::new();
    for lost in &disk.overlaps {
        let volume = Ref::volume(&lost.volume);
        let released = say!(
            "The claim of {} went with no proof of an exit, and nothing detached disk {}.",
            lost.writer.describe(),
            disk.describe(&volume)
        );
        if !lost.has_claim {
            let at = (!lost.is_inferred).then_some(lost.released_at);
            all.push(Evidence::new(released).at(at).about(lost.writer.parties()));
        }
        if let Some(process) = &lost.process {
            let text = "The probe on {} sees {} of allocation {}.";
            all.push(Evidence::new(say!(
                text,
                lost.writer.host(),
                by_hand::name(process, &volume),
                &lost.writer.allocation
            )));
        }
        if lost.is_inferred {
            let text = "csiwatch did not see that claim go. If someone has vouched for its holder, that is in another data folder.";
            all.push(Evidence::new(text.into()));
        }
    }
    let is_told = |it: &DiskUser| {
        disk.overlaps
            .iter()
            .any(|lost| !lost.has_claim && it.vouchee() == Some(&lost.writer.allocation))
    };
    for writer in disk.lasting_writers().filter(|writer| !is_told(writer)) {
        all.push(
            Evidence::new(writer.still_there())
                .at(writer.since)
                .about(writer.parties()),
        );
    }
    all
}

fn remedies(disk: &Disk, volume: &Ref) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    let (meant_to_run, given_up): (Vec<_>, Vec<_>) =
        disk.lasting_writers().partition(|it| it.is_wanted);
    for writer in &given_up {
        let Some(tenant) = writer.tenant() else {
            continue;
        };
        let by_process = by_hand::end(
            tenant.host(),
            writer.process.as_slice(),
            writer.volume.as_ref().unwrap_or(volume),
        );
        let by_host = Remedy::advice(say!(
            "Power off {}, or end {} there.",
            tenant.host(),
            tenant.name()
        ));
        remedies.extend(if by_process.is_empty() {
            vec![by_host]
        } else {
            by_process
        });
    }
    for job in meant_to_run.iter().rev().flat_map(|writer| &writer.job) {
        let text = say!(
            "Stop {}, and check the file system while nothing has it mounted.",
            job
        );
        remedies.push(Remedy::action(text, Action::StopJob, job));
    }
    let lost = disk
        .overlaps
        .iter()
        .map(|lost| &lost.writer.allocation)
        .chain(given_up.iter().flat_map(|it| it.vouchee()));
    let lost = Ref::by_name(lost);
    if !lost.is_empty() {
        let text = say!(
            "Once you know that {} has stopped, say so.",
            Sentence::list(lost)
        );
        remedies.push(Remedy::action(text, Action::ConfirmStopped, volume));
    }
    remedies
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_at_once_when_another_node_gets_the_disk() {
        cases!(s = Scene::with_lost_writer(), s.findings(Code::TwoWritersPossible);
            "nobody has it": () => "",
            "another node": s.and("db", "n1")
                => "critical db | for 0 s | Two nodes may be writing | Power off n0 (n0.example) | [stop-job db] \
                    | [confirm-stopped db] | !did not see",
            "the same node": s.status("n0", NodeStatus::Ready, 5).and("db", "n0") => "critical db | Two tasks may be writing",
            "a reader": s.and("db", "n1").claims("db")[0].mode = ClaimMode::Read => "",
            "under another ID": s.twin("copy").and("copy", "n1") => "critical copy, critical db from two-writers-possible",
            "a new ID, after the first successor has ended":
                s.and("db", "n1").seen(80).exit("a3", 70).twin("copy").deregister("db").and("copy", "n1")
                => "critical copy | Nomad gave it to allocation a4 of copy | [stop-job copy] | ![stop-job db]",
            "no ID is left": s.and("db", "n1").seen(80).exit("a3", 70).deregister("db") => "critical db",
            "its ID names another disk now": s.with(|s| s.volume("db").spec.external_id = "new".into()).and("db", "n1") => "",
            "another disk": s.writer("web", "n1") => "",
            "without a memory": s.and("db", "n1").memory = Memory::default()
                => "critical db | did not see that claim go",
        );
    }

    #[test]
    fn it_goes_by_what_the_disk_allows_and_not_by_what_the_claims_ask_for() {
        let outline = |s: &Scene| {
            let healths = joined([volume("db"), job("db"), node("n0")].map(|it| s.health(&it)));
            format!("{healths}; {}", s.findings(Code::TwoWritersPossible))
        };
        cases!(s = Scene::usual().with(|s| s.volume("db").access_mode = AccessMode::MultiNodeMultiWriter), outline(&s);
            "one writer": () => "healthy, healthy, healthy; ",
            "two": s.and("db", "n1") => "down, down, degraded; critical db | db allows one writer, and has 2 writers | [stop-job db] | !confirm",
            "many are allowed": s.share("db").and("db", "n1") => "healthy, healthy, healthy; ",
            "one has exited": s.and("db", "n1").seen(9).exit("a3", 5) => "healthy, healthy, healthy; ",
        );
        cases!(s = Scene::usual().seen(99).signal("a2", 20).seen(20).release("a2").replace("a2", "n1"), outline(&s);
            "a deploy whose exit is on its way": s.seen(14) => "degraded, degraded, healthy; ",
            "it is overdue": s.seen(15) => "down, down, degraded; critical db",
        );
    }

    #[test]
    fn a_probe_settles_it_either_way() {
        let mut lost = Scene::usual();
        lost.event("a2", "Started", 8_000)
            .probe("n0", 200)
            .seen(200)
            .crash("n0", 100)
            .seen(100);
        let succeed = |s: &mut Scene| _ = s.release("a2").and("db", "n1").seen(80);
        let seen_running = |s: &mut Scene| _ = s.with(succeed).heard("n0", 70).seen(70);
        cases!(s = lost, s.findings(Code::TwoWritersPossible);
            "it is silent": s.with(succeed) => "critical db | may be writing",
            "it sees the process": s.with(succeed).heard("n0", 1)
                => "critical db | Two nodes have db now | sees process 102 (postgres) | [sudo kill -KILL 102] | !Power off n0",
            "on an old Nomad too": s.version("1.5.17").with(succeed).heard("n0", 1) => "critical db | have db now",
            "though someone vouched": s.with(succeed).vouch("a2", 5).heard("n0", 1) => "critical db | have db now",
            "it sees only the mount": s.with(succeed).end_on_host("a2").heard("n0", 1) => "critical db | may be writing",
            "it saw the host clean before": s.clear_host("n0").heard("n0", 90).seen(90).with(succeed) => "",
            "it sees it clean after": s.with(succeed).clear_host("n0").heard("n0", 1) => "",
            "and falls silent": s.with(succeed).clear_host("n0").heard("n0", 70).seen(70).seen(9) => "",
            "it cannot see processes": s.with(succeed).clear_host("n0").heard("n0", 1).host("n0").sees_processes = false => "critical db",
            "clean, but before the loss": s.clear_host("n0").heard("n0", 101).with(succeed) => "critical db",
            "clean after both ran": s.with(seen_running).clear_host("n0").heard("n0", 60).seen(60)
                => "critical db | both ran from 2027-01-15 07:58:40 UTC to 2027-01-15 07:59:00 UTC | !kill",
            "silent after both ran": s.with(seen_running) => "critical db | both ran from | Power off n0",
            "and then vouched for": s.with(seen_running).vouch("a2", 5) => "",
            "but Nomad saw it run after that": back(s.with(seen_running).seen(35).vouch("a2", 30)).signal("a2", 20).seen(20).crash("n0", 9).lose("a2", 9)
                => "critical db | both ran from",
        );
    }

    fn back(scene: &mut Scene) -> &mut Scene {
        scene.status("n0", NodeStatus::Ready, 60)
    }

    #[test]
    fn it_ends_only_on_evidence_or_on_a_persons_word() {
        cases!(s = Scene::with_lost_writer().and("db", "n1").seen(80), s.findings(Code::TwoWritersPossible);
            "Nomad forgets it": s.collect("a2") => "critical db | for 80 s",
            "nothing can be read": s.hide(Source::Volumes).hide(Source::Allocations) => "critical db",
            "its node is back": back(&mut s) => "critical db | may be writing",
            "it still runs": back(&mut s).signal("a2", 60) => "critical db | Two nodes have db now",
            "an old client says so": back(s.version("1.5.17")).signal("a2", 60)
                => "critical db | was reported as running | Power off | !have db now",
            "it ran on": back(&mut s).signal("a2", 60).seen(60).event("a2", "Terminated", 40).end("a2", 40)
                => "critical db | both ran from 2027-01-15 07:58:40 UTC to 2027-01-15 07:59:20 UTC | !Power off",
            "it stopped first": back(&mut s).event("a2", "Terminated", 81).end("a2", 60) => "",
            "too close to tell": back(&mut s).event("a2", "Terminated", 80).end("a2", 60)
                => "critical db | may have written",
            "vouched for": s.vouch("a2", 70) => "",
            "another is vouched for": s.vouch("a0", 70) => "critical db",
            "vouched for, and it runs": back(s.vouch("a2", 70)).signal("a2", 60) => "critical db | have db now",
        );
    }
}
