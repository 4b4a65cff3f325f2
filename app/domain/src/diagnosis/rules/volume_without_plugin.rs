//! `volume-without-plugin`: a volume cannot be mounted or released, because its plugin is down as a whole.

use super::shared::plugin_down_cause;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::{Explanation, Finding};
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::state::{PluginReport, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::VolumeWithoutPlugin,
    title: "{} has no working plugin",
    needs: Rule::STORAGE_FACTS,
    caused_by: &[Code::ControllerDown, Code::NodePluginDown],
    impact: Some(Impact::VolumeWithoutPlugin),
    flags: &[Flag::SparesData],
    check,
};

/// This rule applies no grace period. It waits for the plugin's own finding, which has applied one.
fn check(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    for plugin in context.plugins() {
        let Some(cause) = plugin_down_cause(context, plugin) else {
            continue;
        };
        let evidence = Evidence::new(Sentence::clone(&cause.summary))
            .at(cause.since)
            .about([&plugin.this]);
        let explanation = Explanation::new(vec![evidence], cause.remedies.to_vec());
        for volume in context.state.volumes.iter() {
            if volume.plugin == plugin.this {
                findings.push(finding(volume, plugin, cause).explained_by(&explanation));
            }
        }
    }
    findings
}

fn finding(volume: &VolumeReport, plugin: &PluginReport, cause: &Finding) -> Finding {
    let state = if plugin.is_absent() {
        "is gone from Nomad"
    } else {
        "is down"
    };
    let users = if volume.claims.iter().any(|it| it.has_consumer()) {
        " Tasks that have it may go on."
    } else {
        ""
    };
    let summary = say!(
        "Volume {} cannot be mounted or released, because its plugin {} {}.{}",
        &volume.this,
        &plugin.this,
        state,
        users
    );
    let severity = Severity::critical_if(!volume.claims.is_empty() || !volume.jobs.is_empty());
    RULE.finding(severity, &volume.this, cause.since, summary)
        .because(Some(cause))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_follows_a_plugin_that_is_down_as_a_whole() {
        cases!(s = Scene::with_controller(), s.findings(Code::VolumeWithoutPlugin);
            "a restart": s.fail("a3", 59) => "",
            "no controller": s.fail("a3", 60) => "critical db from controller-down | for 60 s | plugin disk is down",
            "one of two controllers": s.scale("controller", 2) => "",
            "one node": s.fail("a0", 60) => "",
            "every node": s.fail("a0", 60).fail("a1", 60) => "critical db from node-plugin-down",
            "only wanted": s.fail("a3", 60).exit("a2", 99) => "critical db from controller-down",
            "only claimed": s.fail("a3", 60).stop_job("db") => "critical db from controller-down",
            "unused": s.fail("a3", 60).stop_job("db").exit("a2", 99) => "warning db from controller-down",
            "gone": s.exit("a2", 99).volume("db").spec.plugin = "old".into()
                => "critical db from node-plugin-down | old is gone from Nomad",
        );
    }
}
