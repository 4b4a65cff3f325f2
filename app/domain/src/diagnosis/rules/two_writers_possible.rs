use std::collections::BTreeMap;

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::memory::{LostWriter, Tenant};
use crate::names::Ref;
use crate::text::{Sentence, exact};

type Pair<'a> = (&'a LostWriter, &'a Tenant);

/// No grace applies: the damage is done in the first seconds.
pub fn check(context: &Context) -> Vec<Finding> {
    let mut by_volume = BTreeMap::<_, Vec<Pair>>::new();
    for lost in &context.state.lost_writers {
        lost.successor.iter().for_each(|(key, next)| by_volume.entry(key).or_default().push((lost, next)));
    }
    let reports_blindly = context.index.facts.cluster.is_before([1, 6, 0]);
    by_volume.into_iter().filter_map(|(key, pairs)| finding(&Ref::volume(key), &pairs, reports_blindly)).collect()
}

/// `reports_blindly`: a client that returns waits for its claim before it looks at its tasks, and reports their old state.
fn finding(volume: &Ref, pairs: &[Pair], reports_blindly: bool) -> Option<Finding> {
    let since = pairs.iter().filter_map(|(lost, _)| lost.succeeded_at()).min()?;
    let (lost, next) = pairs.iter().max_by_key(|(lost, _)| (lost.runs, lost.overlap().is_some()))?;
    let (first, second) = (lost.writer.describe(), next.describe());
    let summary = match (lost.overlap(), lost.stopped_by) {
        (Some((from, _)), _) if reports_blindly && !lost.was_seen_running => say!(
            "Two nodes may have written to {}. Nomad gave it to {} at {}, and {} was reported as running after that. \
             Before Nomad 1.6 a client reports that even after a reboot: look on its host, and check the file system.",
            volume,
            second,
            exact(from),
            first,
        ),
        (Some((from, None)), _) => say!(
            "Two nodes have {} now: {} and {} have both run since {}. Stop one, and check the file system.",
            volume,
            first,
            second,
            exact(from),
        ),
        (Some((from, Some(to))), _) => say!(
            "Two nodes had {} at once: {} and {} both ran from {} to {}. Check the file system.",
            volume,
            first,
            second,
            exact(from),
            exact(to),
        ),
        (None, Some(by)) => say!(
            "Two nodes may have written to {}. Nomad gave it to {} at {}, and {} stopped at some time before {}.",
            volume,
            second,
            exact(since),
            first,
            exact(by),
        ),
        (None, None) => say!(
            "Two nodes may be writing to {}. Nomad gave it to {}, though nothing shows that {} has stopped.",
            volume,
            second,
            first,
        ),
    };
    let finding = Finding::new(Code::TwoWritersPossible, Severity::Critical, volume, since, summary);
    Some(finding.evidence(pairs.iter().flat_map(evidence)).remedies(remedies(volume, pairs)))
}

fn evidence((lost, next): &Pair) -> Vec<Evidence> {
    let released = say!(
        "The claim of {} went with no proof of an exit, and nothing detached disk {}.",
        lost.writer.describe(),
        &lost.external_id
    );
    let mut all = vec![
        Evidence::new(released).at((!lost.is_inferred).then_some(lost.released_at)).about(lost.writer.parties()),
        Evidence::new(say!("The disk went to {}.", next.describe())).at(next.since).about(next.parties()),
    ];
    all.extend(lost.process.iter().map(|process| {
        let process = by_hand::name(process, &Ref::volume(&lost.volume));
        Evidence::new(say!(
            "The probe on {} sees {} of allocation {}.",
            lost.writer.host(),
            process,
            &lost.writer.allocation
        ))
    }));
    let unseen =
        "csiwatch did not see that claim go. If someone has vouched for its holder, that is in another data folder.";
    all.extend(lost.is_inferred.then(|| Evidence::new(unseen.into())));
    all
}

fn remedies(volume: &Ref, pairs: &[Pair]) -> Vec<Remedy> {
    let unstopped = pairs.iter().filter(|(lost, _)| lost.stopped_by.is_none());
    let fence = unstopped.map(|(lost, _)| {
        let text = say!("Power off {}, or end allocation {} there.", lost.writer.host(), &lost.writer.allocation);
        by_hand::end(lost.writer.host(), lost.process.as_slice(), &Ref::volume(&lost.volume))
            .unwrap_or(Remedy::advice(text))
    });
    let stop = pairs.iter().filter_map(|(_, next)| next.job.as_ref()).map(|job| {
        let text = say!("Stop {}, and check the file system while nothing has it mounted.", job);
        Remedy::action(text, Action::StopJob, job)
    });
    let writers = Sentence::list(pairs.iter().map(|(lost, _)| &lost.writer.allocation));
    let confirm =
        Remedy::action(say!("Once you know that {} has stopped, say so.", writers), Action::ConfirmStopped, volume);
    fence.chain(stop).chain([confirm]).collect()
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
            "the same node": s.and("db", "n0") => "",
            "a reader": s.and("db", "n1").claims("db")[0].mode = ClaimMode::Read => "",
            "under another ID": s.twin("copy").and("copy", "n1") => "critical copy",
            "another disk": s.writer("web", "n1") => "",
            "without a memory": s.and("db", "n1").memory = Memory::default()
                => "critical db | did not see that claim go",
        );
    }

    #[test]
    fn a_probe_settles_it_either_way() {
        let mut lost = Scene::usual();
        lost.event("a2", "Started", 8_000).probe("n0", 200).seen(200).crash("n0", 100).seen(100);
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
