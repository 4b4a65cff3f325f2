//! Explains a job that asks for a name which no host volume has.

use super::diagnosis::Diagnosis;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rules::shared::{bring_back, edits_if_misspelt, stem};
use crate::names::Ref;
use crate::state::{HostVolumeReport, JobReport, Shortage};
use crate::text::Sentence;

pub fn diagnose(context: &Context, job: &JobReport, shortage: &Shortage) -> Diagnosis {
    let name = &shortage.name;
    let mut diagnosis = Diagnosis {
        reason: say!("no node has a host volume named {}", name),
        ..Diagnosis::default()
    };
    let homes = context
        .job_facts(&job.this)
        .into_iter()
        .flat_map(|job| context.state.data_of(job));
    let copies: Vec<_> = homes.map(|data| data.latest()).collect();
    if let Some(copy) = copies.iter().find(|copy| copy.volume.name == *name) {
        let text = say!("Its data was last in {}.", copy.describe());
        diagnosis
            .evidence
            .push(Evidence::new(text).about([&copy.volume, &copy.node]));
        diagnosis
            .remedies
            .push(match context.index.node(&copy.node) {
                Some(node) if node.is_ready() => Remedy::advice(say!(
                    "Put {} back into the configuration of {}, and restart its agent.",
                    name,
                    &copy.node
                )),
                Some(_) => bring_back(&copy.node),
                None => Remedy::advice(say!(
                    "Bring the host of {} back, or move its disk to a new node.",
                    &copy.node
                )),
            });
    } else if let Some((similar, change)) = nearest(context, &job.this, shortage) {
        // The name is marked, so that only those who may read that volume see it.
        let similar_name = Sentence::detail_of(&similar.this, &similar.this.name);
        diagnosis.reason = say!("{}. Nodes have {}", diagnosis.reason, similar_name);
        diagnosis
            .remedies
            .push(Remedy::nomad_on_file(change, "job run", &job.this));
    }
    let text = "To start it on an empty volume, add a host_volume block named {} to a client's configuration, or from \
                Nomad 1.10 create a dynamic one.";
    diagnosis.remedies.push(Remedy::advice(say!(text, name)));
    diagnosis
}

/// The volume that the job most likely means, and the change to the job that would get it.
fn nearest<'a>(
    context: &Context<'a>,
    job: &Ref,
    shortage: &Shortage,
) -> Option<(&'a HostVolumeReport, Sentence)> {
    let (name, placement) = (&shortage.name, context.state.host_placement());
    let first_named = |name: &str| placement.named(name).into_iter().next();
    if let Some(stem) = stem(name) {
        if shortage.index > 0
            && let Some(volume) = first_named(&format!("{stem}[{}]", shortage.index - 1))
        {
            return Some((
                volume,
                say!(
                    "Add {}, or in {} lower its count to {}.",
                    name,
                    job,
                    shortage.index
                ),
            ));
        }
        if let Some(volume) = first_named(stem) {
            return Some((
                volume,
                say!("In the volume block of {}, remove per_alloc.", job),
            ));
        }
    } else if let Some(volume) = first_named(&format!("{name}[0]")) {
        return Some((
            volume,
            say!("In the volume block of {}, set per_alloc = true.", job),
        ));
    }
    let volumes = context.state.host_volumes.iter();
    let misspelt = volumes.filter_map(|it| Some((edits_if_misspelt(name, &it.this.name)?, it)));
    let (_, volume) = misspelt.min_by_key(|(edits, _)| *edits)?;
    let source = stem(&volume.this.name).unwrap_or(&volume.this.name);
    let source = Sentence::detail_of(&volume.this, source);
    Some((
        volume,
        say!(
            "If it means that one, change the source in {} to {}.",
            job,
            source
        ),
    ))
}
