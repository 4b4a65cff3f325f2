//! A refusal for which the facts show no obstacle.

use super::obstacle::Obstacle;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Remedy;
use crate::facts::Evaluation;
use crate::state::JobReport;
use crate::text::Sentence;

/// Every reason of the scheduler's CSI check: its words, what they mean, and what helps if they still hold.
const REASONS: [(&str, &str, &str); 9] = [
    (
        "is missing from client",
        "the nodes that it may run on lack the plugin",
        "Run the node plugin on a node that meets the job's constraints.",
    ),
    (
        "is unhealthy on client",
        "the plugin is unhealthy on the nodes that it may run on",
        "Read the logs of the node plugin there.",
    ),
    (
        "maximum number of volumes",
        "the nodes that it may run on are at their limit of volumes",
        "Add a node. Nomad also counts the volumes of pending allocations.",
    ),
    (
        "topology requirement",
        "no node that it may run on reaches the volume",
        "Hold the volume's topology against the job's constraints.",
    ),
    (
        "missing CSI Volume",
        "a volume is missing",
        "Check the volume's ID and namespace.",
    ),
    (
        "garbage collected allocation",
        "a forgotten allocation holds the volume",
        "Look at the volume's claims.",
    ),
    (
        "available writer claims",
        "another writer holds the volume",
        "Look at the volume's claims.",
    ),
    (
        "is unschedulable",
        "the volume's plugin is down, or its mode does not allow this claim",
        "Look at the plugin, and at the volume's access mode.",
    ),
    (
        "lookup failed",
        "it could not read its own volumes",
        "Read the log of Nomad's leader.",
    ),
];

pub fn obstacle<'a>(
    context: &Context,
    job: &JobReport,
    evaluation: &Evaluation,
    quote: &str,
) -> Obstacle<'a> {
    let known = REASONS.iter().find(|(words, ..)| quote.contains(words));
    let reason = match known {
        Some(_) if has_changed(context, job, evaluation) => {
            say!(
                "Nomad refused it before {} last changed, so its reason may no longer hold",
                Sentence::list(&job.waiting_for)
            )
        }
        Some((_, meaning, _)) => say!(
            "Nomad says that {}, which csiwatch cannot confirm",
            *meaning
        ),
        None => "Nomad refused it, and csiwatch does not know why".into(),
    };
    let help = known.map(|(.., help)| Remedy::advice(say!("If Nomad refuses again: {}", *help)));
    Obstacle::new(reason, None)
        .or_try(context.try_again(job, "As Nomad's reason may be old"))
        .or_try(help)
}

fn has_changed(context: &Context, job: &JobReport, evaluation: &Evaluation) -> bool {
    context
        .state
        .volumes
        .pick(&job.waiting_for)
        .into_iter()
        .any(|volume| {
            let was_written = context
                .index
                .facts
                .volumes
                .get(&volume.this.key())
                .is_some_and(|it| it.modify_index > evaluation.create_index);
            let mut instances = context
                .plugin_of(volume)
                .into_iter()
                .flat_map(|plugin| plugin.instances());
            was_written
                || instances
                    .any(|(_, it)| it.is_serving() && it.since > Some(evaluation.created_at))
        })
}
