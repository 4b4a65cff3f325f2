//! Explains a job for which volumes of the right name exist, and none of them will do.

use super::diagnosis::Diagnosis;
use crate::action::Action;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rules::shared::bring_back;
use crate::names::Ref;
use crate::state::{HostVolumeFault, HostVolumeReport, JobReport, Refusal, Shortage};
use crate::text::{Sentence, count, shell};

/// One name can be on every node.
const MOST_LISTED: usize = 5;

pub fn diagnose(context: &Context, job: &JobReport, shortage: &Shortage) -> Diagnosis {
    let mut refused = Vec::new();
    for (volume, why) in &shortage.refused {
        refused.extend(
            context
                .state
                .host_volumes
                .get(volume)
                .map(|volume| (volume, why)),
        );
    }
    // The volume with the job's data leads, and then those that were nearest to being chosen.
    refused.sort_by_key(|(volume, why)| (!volume.jobs.contains(&job.this), is_lasting(why)));
    let mut diagnosis = Diagnosis::default();
    let Some(&(first, first_why)) = refused.first() else {
        return diagnosis;
    };
    diagnosis.reason = say!("host volume {} {}", first.describe(), predicate(first_why));
    diagnosis.remedies = remedies(&job.this, first, first_why);
    if shortage.is_tied_by_claim {
        let claims = first
            .sticky_claims
            .iter()
            .filter(|claim| claim.job == job.this);
        let ids = claims.map(|claim| Sentence::detail_of(&first.this, &claim.id));
        let text = "sticky claim {} ties it to {}, which {}";
        diagnosis.reason = say!(
            text,
            Sentence::list(ids),
            first.describe(),
            predicate(first_why)
        );
        let text = say!(
            "Or drop the claim, and let {} start on another volume, without its data.",
            &job.this
        );
        diagnosis
            .remedies
            .push(Remedy::action(text, Action::ReleaseStickyClaim, &job.this));
    }
    for (volume, why) in refused.iter().take(MOST_LISTED) {
        let text = say!("{} {}.", volume.describe(), predicate(why));
        diagnosis
            .evidence
            .push(Evidence::new(text).about([&volume.this]));
    }
    if refused.len() > MOST_LISTED {
        let more = count(refused.len() - MOST_LISTED, "more volume");
        let text = say!("{} of that name will not do either.", more);
        diagnosis
            .evidence
            .push(Evidence::new(text).sourced_from([&first.this]));
    }
    diagnosis
}

fn is_lasting(refusal: &Refusal) -> bool {
    !matches!(
        refusal,
        Refusal::Broken(_) | Refusal::NodeIneligible | Refusal::Taken(_)
    )
}

/// The rest of a sentence that starts with the volume.
fn predicate(refusal: &Refusal) -> Sentence {
    match refusal {
        Refusal::OtherNamespace => "belongs to another namespace".into(),
        Refusal::StickyOnStatic => {
            "is static, and the job sets sticky, which only a dynamic volume supports".into()
        }
        Refusal::ReadOnly => "is read-only, and the job asks to write".into(),
        Refusal::NoCapability(modes) => say!("does not allow {}, which the job asks for", modes),
        Refusal::ModeContradictsReadOnly => {
            "is asked for with an access_mode that contradicts read_only".into()
        }
        Refusal::NodeRuledOut => {
            "is on a node that the job's datacenters, node pool or constraints rule out".into()
        }
        Refusal::NodeLacks(other) => say!(
            "is on a node that lacks a usable {}, which the job needs too",
            other
        ),
        Refusal::Broken(fault) => fault.to_string().into(),
        Refusal::NodeIneligible => "is on a node that is drained or ineligible".into(),
        Refusal::Taken(writer) => say!(
            "is asked for by a single writer, and job {} writes to it",
            writer
        ),
        Refusal::ClaimedElsewhere => "is not the one that the job's sticky claim names".into(),
    }
}

fn remedies(job: &Ref, volume: &HostVolumeReport, refusal: &Refusal) -> Vec<Remedy> {
    let Some(node) = &volume.node else {
        return Vec::new();
    };
    let name = &volume.this.name;
    let change = match refusal {
        Refusal::Broken(fault) => return mend(volume, *fault),
        Refusal::NodeIneligible => {
            let text = say!("Let {} take work again.", node);
            return vec![Remedy::action(text, Action::EnableNode, node)];
        }
        Refusal::Taken(writer) if writer == job => {
            say!(
                "Add a volume {} on another node, or lower the count of {}.",
                name,
                job
            )
        }
        Refusal::Taken(writer) => {
            let text = say!("Stop {}, or give {} a volume of its own.", writer, job);
            return vec![Remedy::advice(text)];
        }
        Refusal::OtherNamespace => {
            say!(
                "Run {} in the volume's namespace, or create a volume {} in the job's, on another node.",
                job,
                name
            )
        }
        Refusal::StickyOnStatic => {
            say!(
                "Remove sticky from the volume block of {}. A constraint on the node keeps it at its data.",
                job
            )
        }
        Refusal::ReadOnly => {
            let text = "Set read_only = true in the volume block of {}, or remove read_only from the configuration of {}.";
            say!(text, job, node)
        }
        Refusal::NoCapability(_) | Refusal::ModeContradictsReadOnly => {
            let text = "Give the volume block of {} an access_mode and an attachment_mode that the volume allows, and that \
                        agree with read_only.";
            say!(text, job)
        }
        Refusal::NodeRuledOut => say!("Change {} so that it may run on {}.", job, node),
        Refusal::NodeLacks(other) => {
            let text = "Put {} and {} on one node, or move the tasks of {} that use them into separate groups.";
            say!(text, name, other, job)
        }
        Refusal::ClaimedElsewhere => return Vec::new(),
    };
    vec![Remedy::nomad_on_file(change, "job run", job)]
}

/// The steps that make a broken volume usable again.
pub fn mend(volume: &HostVolumeReport, fault: HostVolumeFault) -> Vec<Remedy> {
    let (this, Some(node)) = (&volume.this, &volume.node) else {
        return Vec::new();
    };
    let command = |text: Sentence, words: &str| {
        Remedy::command(text, shell::nomad(words, this)).with_target(this)
    };
    match fault {
        HostVolumeFault::NodeDown => vec![bring_back(node)],
        HostVolumeFault::NodeGone => vec![
            Remedy::advice(say!("Bring the host of {} back, with its Nomad data folder.", node)),
            command(
                "Only if that host is gone for good, drop the volume's record. If the host does return, Nomad can \
                 neither use nor create a volume of that name there."
                    .into(),
                "volume delete -type host -force",
            ),
        ],
        HostVolumeFault::RecordDropped => {
            let text = "Its files are still on {}. Register their folder as a host volume under a new name, and give that \
                        name to the job.";
            vec![Remedy::advice(say!(text, node))]
        }
        HostVolumeFault::Pending | HostVolumeFault::Unavailable | HostVolumeFault::NotOffered => {
            let text = "Look for its plugin's error in the log of the agent on {}, mend that, and restart the agent.";
            vec![command(say!(text, node), "volume status -type host")]
        }
        HostVolumeFault::PathBroken | HostVolumeFault::Unread => Vec::new(),
    }
}
