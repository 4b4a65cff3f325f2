//! `two-writers-possible`: a disk that allows one writer has, may have or has had two at once.

use jiff::Timestamp;

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{Bug, Source};
use crate::memory::{HolderIdentity, LostWriter};
use crate::names::Ref;
use crate::state::{Disk, DiskUser};
use crate::text::{Sentence, count, exact};

pub const RULE: Rule = Rule {
    code: Code::TwoWritersPossible,
    title: "{} may have two writers",
    needs: &[Source::Volumes, Source::Allocations, Source::Nodes],
    caused_by: &[Code::TwoWritersPossible],
    impact: None,
    flags: &[Flag::Urgent, Flag::RunsDespiteGaps],
    check,
};

/// No grace period applies, because the damage is done in the first seconds.
fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .disks()
        .filter(|disk| disk.is_contested())
        .flat_map(|disk| findings(context, disk))
        .collect()
}

/// Each volume of the disk gets a finding, so that its page shows it. The others follow from the first.
fn findings(context: &Context, disk: &Disk) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for volume in &subjects(disk) {
        let Some((since, summary)) = start_and_summary(context, disk, volume) else {
            continue;
        };
        let finding = RULE
            .finding(Severity::Critical, volume, since, summary)
            .because(findings.first())
            .related(&disk.volumes)
            .evidence(evidence(disk))
            .remedies(remedies(disk, volume));
        findings.push(finding);
    }
    findings
}

/// The disk's volumes, with that of the newest writer first. If no volume of the disk is registered any more, the only
/// subject is one that a writer used.
fn subjects(disk: &Disk) -> Vec<Ref> {
    let mut candidates = Vec::new();
    if let Some(newest) = disk.lasting_writers().filter(|it| it.is_running()).last()
        && let Some(volume) = &newest.volume
    {
        candidates.push(volume.clone());
    }
    if let Some((volume, _)) = disk.overlaps.iter().find_map(|it| it.successor.as_ref()) {
        candidates.push(Ref::volume(volume));
    }
    candidates.extend(disk.writers.iter().filter_map(|it| it.volume.clone()));

    let mut subjects = disk.volumes.to_vec();
    if let Some(first) = candidates
        .into_iter()
        .find(|it| disk.volumes.is_empty() || disk.volumes.contains(it))
    {
        subjects.retain(|it| *it != first);
        subjects.insert(0, first);
    }
    subjects
}

/// An overlap that is over stays until someone has checked the disk. It must not hide one that goes on.
fn start_and_summary(
    context: &Context,
    disk: &Disk,
    volume: &Ref,
) -> Option<(Timestamp, Sentence)> {
    let Some((since, of_the_loss)) = after_a_loss(context, disk, volume) else {
        return side_by_side(disk, volume);
    };
    if disk.overlaps.iter().all(|lost| lost.stopped_by.is_some())
        && let Some((_, of_the_present)) = side_by_side(disk, volume)
    {
        return Some((since, of_the_present));
    }
    Some((since, of_the_loss))
}

/// The start and the summary, when no writer is known to have got the disk after another was lost.
fn side_by_side(disk: &Disk, volume: &Ref) -> Option<(Timestamp, Sentence)> {
    let writers: Vec<_> = disk.lasting_writers().collect();
    let second = writers.get(1)?;
    let names = Sentence::list(writers.iter().map(|writer| writer.describe()));
    let all_run = writers.iter().all(|writer| writer.is_running());
    let verb = if all_run { "has" } else { "may have" };
    let text = "{} allows one writer, and {} {}: {}. Stop all but one, and check the file system.";
    let summary = say!(text, volume, verb, count(writers.len(), "writer"), names);
    Some((second.since, summary))
}

/// The writer to name beside the lost one. That is the first to get the disk after it, unless that one has ended, the lost
/// one may still run, and a later writer has the disk now.
fn next_writer(disk: &Disk, lost: &LostWriter) -> Option<HolderIdentity> {
    let (_, first) = lost.successor.as_ref()?;
    let running: Vec<_> = disk
        .writers
        .iter()
        .filter(|it| it.is_running() && it.allocation.as_ref() != Some(&lost.writer.allocation))
        .collect();
    let first_runs = running
        .iter()
        .any(|it| it.allocation.as_ref() == Some(&first.allocation));
    match running.last() {
        Some(latest) if !first_runs && lost.stopped_by.is_none() => latest.identity(),
        _ => Some(first.clone()),
    }
}

/// The start and the summary, when Nomad gave the disk to another writer after it had lost one.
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
    // The summary tells of the writer that is most likely to run now. Of those that have stopped, a
    // certain overlap comes first. Among equals it tells of the latest.
    let lost = disk.overlaps.iter().max_by_key(|lost| {
        let may_run = lost.stopped_by.is_none();
        let did_overlap = !may_run && lost.overlap().is_some();
        (lost.runs, may_run, did_overlap, lost.succeeded_at())
    })?;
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
    let mut evidence: Vec<_> = disk
        .overlaps
        .iter()
        .flat_map(|lost| lost_writer_evidence(disk, lost))
        .collect();
    for writer in disk.lasting_writers() {
        let is_named_above = disk
            .overlaps
            .iter()
            .any(|lost| !lost.has_claim && writer.vouch_target() == Some(&lost.writer.allocation));
        if !is_named_above {
            evidence.push(
                Evidence::new(writer.still_there())
                    .at(writer.since)
                    .about(writer.parties()),
            );
        }
    }
    evidence
}

fn lost_writer_evidence(disk: &Disk, lost: &LostWriter) -> Vec<Evidence> {
    let volume = Ref::volume(&lost.volume);
    let mut evidence = Vec::new();
    if !lost.has_claim {
        let text = "The claim of {} went with no proof of an exit, and nothing detached disk {}.";
        let text = say!(text, lost.writer.describe(), disk.describe(&volume));
        let mut release = Evidence::new(text).about(lost.writer.parties());
        if !lost.is_inferred {
            release = release.at(lost.released_at);
        }
        evidence.push(release);
    }
    if let Some(process) = &lost.process {
        let name = by_hand::describe_process(process, &volume);
        let text = "The probe on {} sees {} of allocation {}.";
        let text = say!(text, lost.writer.host(), name, &lost.writer.allocation);
        evidence.push(Evidence::new(text));
    }
    if lost.is_inferred {
        let text = "csiwatch did not see that claim go. If someone has vouched for its holder, that is in another data folder.";
        evidence.push(Evidence::new(text.into()));
    }
    evidence
}

/// First the steps that end the writers which Nomad has given up, and then those that stop the others, newest first.
fn remedies(disk: &Disk, volume: &Ref) -> Vec<Remedy> {
    let (meant_to_run, given_up): (Vec<_>, Vec<_>) =
        disk.lasting_writers().partition(|it| it.is_wanted);
    let mut remedies: Vec<_> = given_up
        .iter()
        .flat_map(|writer| end_on_host(writer, volume))
        .collect();
    for job in meant_to_run.iter().rev().filter_map(|it| it.job.as_ref()) {
        let text = "Stop {}, and check the file system while nothing has it mounted.";
        remedies.push(Remedy::action(say!(text, job), Action::StopJob, job));
    }
    let mut lost: Vec<_> = disk
        .overlaps
        .iter()
        .map(|it| &it.writer.allocation)
        .collect();
    lost.extend(given_up.iter().filter_map(|it| it.vouch_target()));
    if !lost.is_empty() {
        let names = Sentence::list(Ref::by_name(lost));
        let text = say!("Once you know that {} has stopped, say so.", names);
        remedies.push(Remedy::action(text, Action::ConfirmStopped, volume));
    }
    remedies
}

fn end_on_host(writer: &DiskUser, volume: &Ref) -> Vec<Remedy> {
    let Some(tenant) = writer.identity() else {
        return Vec::new();
    };
    if writer.process.is_none() {
        let text = say!(
            "Power off {}, or end {} there.",
            tenant.host(),
            tenant.name()
        );
        return vec![Remedy::advice(text)];
    }
    let owner = writer.volume.as_ref().unwrap_or(volume);
    by_hand::end_processes(tenant.host(), writer.process.as_slice(), owner)
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_at_once_when_another_node_gets_the_disk() {
        cases!(s = Scene::with_lost_writer(), describe_findings(&s, Code::TwoWritersPossible);
            "nobody has it": () => "",
            "another node": s.and_place("db", "n1")
                => "critical db | for 0 s | Two nodes may be writing | Power off n0 (n0.example) | [stop-job db] \
                    | [confirm-stopped db] | evidence [2]",
            "the same node": s.status("n0", NodeStatus::Ready, 5).and_place("db", "n0") => "critical db | Two tasks may be writing",
            "a reader": s.and_place("db", "n1").claims("db")[0].mode = ClaimMode::Read => "",
            "under another ID": s.twin("copy").and_place("copy", "n1") => "critical copy, critical db from two-writers-possible",
            "a new ID, after the first successor has ended":
                s.and_place("db", "n1").seen(80).exit("a3", 70).twin("copy").deregister("db").and_place("copy", "n1")
                => "critical copy | Nomad gave it to allocation a4 of copy | [stop-job copy] | ![stop-job db]",
            "no ID is left": s.and_place("db", "n1").seen(80).exit("a3", 70).deregister("db") => "critical db",
            "its ID names another disk now": s.with(|s| s.volume("db").spec.external_id = "new".into()).and_place("db", "n1") => "",
            "another disk": s.writer("web", "n1") => "",
            "without a memory": s.and_place("db", "n1").memory = Memory::default()
                => "critical db | did not see that claim go",
        );
    }

    #[test]
    fn it_goes_by_what_the_disk_allows_and_not_by_what_the_claims_ask_for() {
        let outline = |s: &Scene| {
            let healths = joined([volume("db"), job("db"), node("n0")].map(|it| s.health(&it)));
            format!(
                "{healths}; {}",
                describe_findings(s, Code::TwoWritersPossible)
            )
        };
        cases!(s = Scene::usual().with(|s| s.volume("db").access_mode = AccessMode::MultiNodeMultiWriter), outline(&s);
            "one writer": () => "healthy, healthy, healthy; ",
            "two": s.and_place("db", "n1") => "down, down, degraded; critical db | db allows one writer, and has 2 writers | [stop-job db] \
                    | steps [stop-job]",
            "many are allowed": s.share("db").and_place("db", "n1") => "healthy, healthy, healthy; ",
            "one has exited": s.and_place("db", "n1").seen(9).exit("a3", 5) => "healthy, healthy, healthy; ",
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
        let succeed = |s: &mut Scene| _ = s.release("a2").and_place("db", "n1").seen(80);
        let seen_running = |s: &mut Scene| _ = s.with(succeed).report_again("n0", 70).seen(70);
        cases!(s = lost, describe_findings(&s, Code::TwoWritersPossible);
            "it is silent": s.with(succeed) => "critical db | may be writing",
            "it sees the process": s.with(succeed).report_again("n0", 1)
                => "critical db | Two nodes have db now | sees process 102 (postgres) | [sudo kill -KILL 102] \
                    | steps [kill, kill, stop-job, confirm-stopped]",
            "on an old Nomad too": s.version("1.5.17").with(succeed).report_again("n0", 1) => "critical db | have db now",
            "though someone vouched": s.with(succeed).vouch("a2", 5).report_again("n0", 1) => "critical db | have db now",
            "it sees only the mount": s.with(succeed).end_on_host("a2").report_again("n0", 1) => "critical db | may be writing",
            "it saw the host clean before": s.clear_host("n0").report_again("n0", 90).seen(90).with(succeed) => "",
            "it sees it clean after": s.with(succeed).clear_host("n0").report_again("n0", 1) => "",
            "and falls silent": s.with(succeed).clear_host("n0").report_again("n0", 70).seen(70).seen(9) => "",
            "it cannot see processes": s.with(succeed).clear_host("n0").report_again("n0", 1).host("n0").sees_processes = false => "critical db",
            "clean, but before the loss": s.clear_host("n0").report_again("n0", 101).with(succeed) => "critical db",
            "clean after both ran": s.with(seen_running).clear_host("n0").report_again("n0", 60).seen(60)
                => "critical db | both ran from 2027-01-15 07:58:40 UTC to 2027-01-15 07:59:00 UTC | steps [stop-job, confirm-stopped]",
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
        cases!(s = Scene::with_lost_writer().and_place("db", "n1").seen(80), describe_findings(&s, Code::TwoWritersPossible);
            "Nomad forgets it": s.collect("a2") => "critical db | for 80 s",
            "nothing can be read": s.hide(Source::Volumes).hide(Source::Allocations) => "critical db",
            "its node is back": back(&mut s) => "critical db | may be writing",
            "it still runs": back(&mut s).signal("a2", 60) => "critical db | Two nodes have db now",
            "an old client says so": back(s.version("1.5.17")).signal("a2", 60)
                => "critical db | was reported as running | Power off | and check the file system.]",
            "it ran on": back(&mut s).signal("a2", 60).seen(60).event("a2", "Terminated", 40).end("a2", 40)
                => "critical db | both ran from 2027-01-15 07:58:40 UTC to 2027-01-15 07:59:20 UTC | steps [stop-job, confirm-stopped]",
            "it stopped first": back(&mut s).event("a2", "Terminated", 81).end("a2", 60) => "",
            "too close to tell": back(&mut s).event("a2", "Terminated", 80).end("a2", 60)
                => "critical db | may have written",
            "vouched for": s.vouch("a2", 70) => "",
            "another is vouched for": s.vouch("a0", 70) => "critical db",
            "vouched for, and it runs": back(s.vouch("a2", 70)).signal("a2", 60) => "critical db | have db now",
        );
    }

    #[test]
    fn the_summary_tells_of_a_danger_that_lasts_before_one_that_is_over() {
        let mut over = Scene::with_lost_writer();
        over.and_place("db", "n1").seen(80);
        back(&mut over).signal("a2", 60).seen(60);
        over.event("a2", "Terminated", 40).end("a2", 40).seen(35);
        cases!(s = over, describe_findings(&s, Code::TwoWritersPossible);
            "it is over": () => "critical db | for 80 s | had db at once",
            "the next writer is lost too": s.crash("n1", 30).seen(30).release("a3").seen(25).and_place("db", "n0")
                => "critical db | for 80 s | Two nodes may be writing to db. Nomad gave it to allocation a4",
            "another runs beside it": s.and_place("db", "n0") => "critical db | for 80 s | has 2 writers",
        );
    }
}
