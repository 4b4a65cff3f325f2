use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::state::VolumeReport;
use crate::text::{Sentence, shell};

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .volumes
        .iter()
        .filter_map(|volume| finding(context, volume))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let word = volume
        .provider
        .as_ref()
        .filter(|word| word.abnormal || word.gone)?;
    let since = context.overdue(Code::VolumeAbnormal, &volume.this, None)?;
    let disk = || Sentence::detail_of(&volume.this, &word.external_id);
    let (summary, said) = match word.gone {
        true => (
            say!(
                "The storage provider no longer lists the disk of {}.",
                &volume.this
            ),
            "listed it before, and now does not",
        ),
        false => (
            say!(
                "The storage provider says that the disk of {} is abnormal.",
                &volume.this
            ),
            "says so",
        ),
    };
    let evidence =
        Evidence::new(say!("The controller of {} {}.", &volume.plugin, said)).at(word.asked_at);
    let ask = format!(
        "nomad volume status -type csi -verbose -namespace {}",
        shell::quote(&volume.spec().key.namespace)
    );
    let remedies = [
        Remedy::advice(say!("Look at disk {} at your storage provider.", disk())),
        Remedy::command(
            "Ask the provider again. csiwatch asks only every few minutes.",
            ask,
        ),
    ];
    let severity = Severity::critical_if(!volume.claims.is_empty() || !volume.jobs.is_empty());
    Some(
        Finding::new(Code::VolumeAbnormal, severity, &volume.this, since, summary)
            .related(&volume.jobs)
            .evidence([evidence.quoting(&volume.this, Some(&word.status))])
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
