//! `volume-abnormal`: the storage provider says that a volume's disk is abnormal, or no longer lists it.

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Source;
use crate::state::VolumeReport;
use crate::text::{Sentence, shell};

pub const RULE: Rule = Rule {
    code: Code::VolumeAbnormal,
    title: "The provider reports trouble with {}",
    needs: &[Source::Volumes],
    caused_by: &[],
    impact: None,
    flags: &[Flag::QuotesAnError],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .volumes
        .iter()
        .filter_map(|volume| finding(context, volume))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let answer = volume.provider.as_ref()?;
    let (summary, said) = if answer.gone {
        (
            "The storage provider no longer lists the disk of {}.",
            "The controller of {} listed it before, and now does not.",
        )
    } else if answer.abnormal {
        (
            "The storage provider says that the disk of {} is abnormal.",
            "The controller of {} says so.",
        )
    } else {
        return None;
    };
    let since = context.overdue(RULE.code, &volume.this, None)?;
    let evidence = Evidence::new(say!(said, &volume.plugin))
        .at(answer.asked_at)
        .quoting(&volume.this, Some(&answer.status));
    let disk = Sentence::detail_of(&volume.this, &answer.external_id);
    let ask = format!(
        "nomad volume status -type csi -verbose -namespace {}",
        shell::quote(&volume.spec().key.namespace)
    );
    let remedies = [
        Remedy::advice(say!("Look at disk {} at your storage provider.", disk)),
        Remedy::command(
            "Ask the provider again. csiwatch asks only every few minutes.",
            ask,
        ),
    ];
    let severity = Severity::critical_if(!volume.claims.is_empty() || !volume.jobs.is_empty());
    Some(
        RULE.finding(severity, &volume.this, since, say!(summary, &volume.this))
            .related(&volume.jobs)
            .evidence([evidence])
            .remedies(remedies),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_quotes_the_provider() {
        let said = |s: &mut Scene, abnormal, gone| {
            let word = ProviderWord {
                external_id: "ext-db".into(),
                status: "provider-words".into(),
                abnormal,
                gone,
                ..ProviderWord::default()
            };
            s.facts.disks.provider = std::sync::Arc::new([(key("db"), word.into())].into());
        };
        cases!(s = Scene::usual(), s.findings(Code::VolumeAbnormal);
            "normal": said(&mut s, false, false) => "",
            "abnormal": said(&mut s, true, false) => "critical db | is abnormal | provider-words | disk ext-db | status -type csi -verbose",
            "gone": said(&mut s, false, true) => "critical db | no longer lists",
            "a job waits for it": said(s.exit("a2", 5), true, false) => "critical db",
            "nothing uses it": said(s.exit("a2", 5).stop_job("db"), true, false) => "warning db",
        );
    }
}
