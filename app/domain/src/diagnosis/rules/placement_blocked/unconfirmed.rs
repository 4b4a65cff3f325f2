//! Explains a refusal of Nomad's scheduler for which the present facts show no obstacle.

use super::obstacle::Obstacle;
use crate::diagnosis::context::Context;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rules::shared::place_again;
use crate::facts::Evaluation;
use crate::state::{JobReport, VolumeReport};
use crate::text::Sentence;

/// A reason that the scheduler's CSI check can give.
struct KnownReason {
    /// Words from Nomad's message.
    phrase: &'static str,
    /// Completes the sentence "Nomad says that ...".
    meaning: &'static str,
    /// What helps if the reason still holds.
    advice: &'static str,
}

const KNOWN_REASONS: &[KnownReason] = &[
    KnownReason {
        phrase: "is missing from client",
        meaning: "the nodes that it may run on lack the plugin",
        advice: "Run the node plugin on a node that meets the job's constraints.",
    },
    KnownReason {
        phrase: "is unhealthy on client",
        meaning: "the plugin is unhealthy on the nodes that it may run on",
        advice: "Read the logs of the node plugin there.",
    },
    KnownReason {
        phrase: "maximum number of volumes",
        meaning: "the nodes that it may run on are at their limit of volumes",
        advice: "Add a node. Nomad also counts the volumes of pending allocations.",
    },
    KnownReason {
        phrase: "topology requirement",
        meaning: "no node that it may run on reaches the volume",
        advice: "Hold the volume's topology against the job's constraints.",
    },
    KnownReason {
        phrase: "missing CSI Volume",
        meaning: "a volume is missing",
        advice: "Check the volume's ID and namespace.",
    },
    KnownReason {
        phrase: "garbage collected allocation",
        meaning: "a forgotten allocation holds the volume",
        advice: "Look at the volume's claims.",
    },
    KnownReason {
        phrase: "available writer claims",
        meaning: "another writer holds the volume",
        advice: "Look at the volume's claims.",
    },
    KnownReason {
        phrase: "is unschedulable",
        meaning: "the volume's plugin is down, or its mode does not allow this claim",
        advice: "Look at the plugin, and at the volume's access mode.",
    },
    KnownReason {
        phrase: "lookup failed",
        meaning: "it could not read its own volumes",
        advice: "Read the log of Nomad's leader.",
    },
];

pub fn obstacle<'a>(
    context: &Context,
    job: &JobReport,
    evaluation: &Evaluation,
    message: &str,
) -> Obstacle<'a> {
    let evaluate = place_again(context, job, "As Nomad's reason may be old");
    let Some(known) = KNOWN_REASONS.iter().find(|it| message.contains(it.phrase)) else {
        let reason = "Nomad refused it, and csiwatch does not know why";
        return Obstacle::new(reason.into(), None).fallback_remedies([evaluate]);
    };
    let volumes = context.state.volumes.pick(&job.waiting_for);
    let reason = if volumes
        .iter()
        .any(|it| has_changed_since(context, it, evaluation))
    {
        let text = "Nomad refused it before {} last changed, so its reason may no longer hold";
        say!(text, Sentence::list(&job.waiting_for))
    } else {
        say!(
            "Nomad says that {}, which csiwatch cannot confirm",
            known.meaning
        )
    };
    let advice = Remedy::advice(say!("If Nomad refuses again: {}", known.advice));
    Obstacle::new(reason, None).fallback_remedies([evaluate, advice])
}

/// Whether Nomad has written the volume since the evaluation, or an instance of its plugin has come up.
fn has_changed_since(context: &Context, volume: &VolumeReport, evaluation: &Evaluation) -> bool {
    let facts = context.index.facts.volumes.get(&volume.this.key());
    if facts.is_some_and(|it| it.modify_index > evaluation.create_index) {
        return true;
    }
    let Some(plugin) = context.plugin_of(volume) else {
        return false;
    };
    plugin
        .instances()
        .any(|(_, it)| it.is_serving() && it.since > Some(evaluation.created_at))
}
