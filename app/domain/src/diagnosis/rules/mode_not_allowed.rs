//! `mode-not-allowed`: a job's file asks for a volume in a mode that the volume's capabilities lack.

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{Source, VolumeRequest};
use crate::names::{Key, Ref};
use crate::state::VolumeReport;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::ModeNotAllowed,
    title: "{} asks for a mode that its volume does not allow",
    needs: &[Source::Volumes],
    caused_by: &[],
    impact: None,
    flags: &[Flag::OnlyForJobFiles],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let Some((job, report)) = context.submitted_job() else {
        return Vec::new();
    };
    let mut refused = Vec::new();
    for group in job.groups() {
        for request in &group.volumes {
            for id in request.ids(group.count) {
                let wanted = Ref::volume(&Key::new(&job.key.namespace, id));
                if report.waiting_for.binary_search(&wanted).is_ok()
                    && let Some(volume) = context.state.volumes.get(&wanted)
                    && let Some(why) = why_not(request, volume)
                {
                    refused.push((volume, why));
                }
            }
        }
    }
    let Some((first, why)) = refused.first() else {
        return Vec::new();
    };

    let this = &report.this;
    let summary = say!("Job {} asks for {} {}.", this, &first.this, why.clone());
    let evidence = refused.iter().map(|(volume, _)| {
        let capabilities = volume.spec().capabilities.iter();
        let modes =
            capabilities.map(|it| format!("{} with {}", it.access_mode, it.attachment_mode));
        let text = say!("{} allows {}.", &volume.this, Sentence::all(modes));
        Evidence::new(text)
            .sourced_from([&volume.this])
            .about([&volume.this])
    });
    let advice = "Give the volume block an access_mode and an attachment_mode that the volume allows, and that agree with read_only.";
    let finding = RULE.finding(Severity::Critical, this, context.index.clock.now, summary);
    vec![
        finding
            .evidence(evidence)
            .remedies([Remedy::advice(advice)]),
    ]
}

/// The rest of a sentence that starts "The job asks for the volume".
fn why_not(request: &VolumeRequest, volume: &VolumeReport) -> Option<String> {
    let (access, attachment) = (
        request.access_mode.to_string(),
        request.attachment_mode.as_str(),
    );
    if access.is_empty() || attachment.is_empty() {
        return Some("without an access_mode or an attachment_mode, and Nomad wants both".into());
    }
    if !request.access_mode.allows_writing() && !request.read_only {
        return Some(format!("as {access}, and does not set read_only"));
    }
    // A volume whose detail cannot be read has no capabilities, and leaves a gap.
    let capabilities = &volume.spec().capabilities;
    let is_allowed = capabilities
        .iter()
        .any(|it| it.access_mode == request.access_mode && it.attachment_mode == attachment);
    if is_allowed || capabilities.is_empty() {
        return None;
    }
    Some(format!(
        "as {access} with {attachment}, which the volume does not allow. Nomad's own plan does not check that"
    ))
}
