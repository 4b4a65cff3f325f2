//! `writers-forgotten`: csiwatch's stored memory was damaged, so a plugin's disks may have writers that it no longer knows of.

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::Source;

pub const RULE: Rule = Rule {
    code: Code::WritersForgotten,
    title: "csiwatch may have forgotten writers of {}",
    needs: &[Source::Volumes],
    caused_by: &[],
    impact: None,
    flags: &[],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (plugin, forgot_at) in &context.state.forgotten_writers {
        let summary = say!(
            "A part of csiwatch's stored memory was damaged. Disks of {} may have writers that only that part knew of, \
             so no action that touches a disk is allowed.",
            plugin
        );
        let evidence =
            Evidence::new("csiwatch's log says what it could not read.".into()).at(*forgot_at);
        let finding = RULE.finding(Severity::Warning, plugin, *forgot_at, summary);
        findings.push(
            finding
                .evidence([evidence])
                .remedies([Remedy::confirm_no_lost_writers(plugin)]),
        );
    }
    findings
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_and_holds_actions_back_until_a_person_has_looked() {
        let mut damaged = Scene::usual();
        damaged
            .writer("web", "n1")
            .fail("a3", 99)
            .release("a3")
            .memory
            .forgot_writers_at = Some(ago(50));
        let outline = |s: &Scene| {
            let plans = [
                Intent::new(Action::EvaluateJob, job("web")),
                Intent::new(Action::StopJob, job("db")),
                Intent::new(Action::ConfirmNoLostWriters, Ref::plugin(PLUGIN)),
            ];
            let plans = joined(plans.iter().map(|it| head(&s.planned(it))));
            format!(
                "{}; {}; {plans}",
                head(&s.findings(Code::WritersForgotten)),
                s.health(&volume("db"))
            )
        };
        cases!(s = damaged, outline(&s);
            "damaged": () => "warning disk; unknown; writers-forgotten, allowed, allowed, asks holder-has-stopped",
            "vouched for before": s.vouch(PLUGIN, 51) => "warning disk; unknown; writers-forgotten, allowed, allowed, asks holder-has-stopped",
            "a plugin that comes after that": s.vouch(PLUGIN, 50).seen(9).volume("web").spec.plugin = "new".into()
                => "; healthy; allowed, allowed, nothing-to-do",
            "vouched for": s.vouch(PLUGIN, 50) => "; healthy; allowed, allowed, nothing-to-do",
        );
    }
}
