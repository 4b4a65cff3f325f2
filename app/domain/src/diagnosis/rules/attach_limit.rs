//! `attach-limit`: a node has all, or nine tenths, of the volumes that a plugin can attach to it.

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::names::Ref;
use crate::state::NodeReport;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::AttachLimit,
    title: "{} is running out of room for volumes",
    needs: Rule::STORAGE_FACTS,
    caused_by: &[],
    impact: None,
    flags: &[Flag::CountsVolumes, Flag::SparesData],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .nodes
        .iter()
        .filter_map(|node| finding(context, node))
        .collect()
}

fn finding(context: &Context, node: &NodeReport) -> Option<Finding> {
    let (plugin, used, limit) = fullest_plugin(node)?;
    let (severity, consequence) = if used >= limit {
        (Severity::Warning, "No more can be attached there.")
    } else {
        (Severity::Info, "It will soon take no more.")
    };
    let text = "{} has {} of the {} volumes that {} can attach to it. {}";
    let summary = say!(text, &node.this, used, limit, plugin, consequence);
    let since = context.since(RULE.code, &node.this, None);

    let volumes = context.state.volumes.pick(&node.volumes);
    let attached: Vec<_> = volumes
        .iter()
        .filter(|volume| volume.plugin == *plugin)
        .map(|volume| &volume.this)
        .collect();
    let text = say!("It has claims on {}.", Sentence::list(attached.clone()));
    let evidence = Evidence::new(text).about(attached).about([plugin]);
    let text = "Add a node, or move a consumer to another one. To see what runs here:";
    let remedy = Remedy::nomad(text, "node status", &node.this);
    Some(
        RULE.finding(severity, &node.this, since, summary)
            .evidence([evidence])
            .remedies([remedy]),
    )
}

/// Of the plugins that are near their limit on the node, the one with the least room, with its volumes in use and its limit.
fn fullest_plugin(node: &NodeReport) -> Option<(&Ref, usize, usize)> {
    let mut nearly_full = Vec::new();
    for hosted in &node.plugins {
        let used = hosted.used_volumes;
        if let Some(limit) = hosted.instance.max_volumes
            && used > 0
            && used >= limit - limit / 10
        {
            nearly_full.push((&hosted.plugin, used, limit));
        }
    }
    nearly_full
        .into_iter()
        .min_by_key(|(_, used, limit)| limit.saturating_sub(*used))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn holding(scene: &mut Scene, volumes: usize) -> &mut Scene {
        (1..volumes).fold(scene, |scene, number| {
            scene.writer(&format!("v{number}"), "n0")
        })
    }

    #[test]
    fn it_is_a_note_at_nine_tenths_and_a_warning_at_the_limit() {
        cases!(s = Scene::usual(), s.findings(Code::AttachLimit);
            "no limit": holding(&mut s, 10) => "",
            "eight of ten": holding(&mut s, 8).limit("n0", 10) => "",
            "nine of ten": holding(&mut s, 9).limit("n0", 10)
                => "info n0 | has 9 of the 10 volumes | soon take no more",
            "full": s.limit("n0", 1) => "warning n0 | No more can be attached | related [disk, db]",
            "over": holding(&mut s, 2).limit("n0", 1) => "warning n0",
            "holds nothing": s.limit("n1", 0) => "",
        );
    }
}
