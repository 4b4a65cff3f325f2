use super::Context;
use crate::Sentence;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::NodeReport;

pub fn check(context: &Context) -> Vec<Finding> {
    context.report.nodes.iter().filter_map(|node| finding(context, node)).collect()
}

fn finding(context: &Context, node: &NodeReport) -> Option<Finding> {
    let limits = node
        .plugins
        .iter()
        .filter_map(|hosted| Some((&hosted.plugin, hosted.used_volumes, hosted.instance.max_volumes?)));
    let nearly_full = limits.filter(|(_, used, most)| *used > 0 && *used >= most - most / 10);
    let (plugin, used, most) = nearly_full.min_by_key(|(_, used, most)| most.saturating_sub(*used))?;
    let (severity, consequence) = if used >= most {
        (Severity::Warning, "No more can be attached there.")
    } else {
        (Severity::Info, "It will soon take no more.")
    };
    let summary =
        say!("{} has {} of the {} volumes that {} can attach to it. {}", &node.this, used, most, plugin, consequence);
    let since = context.index.clock.since(Finding::id_of(Code::AttachLimit, &node.this), None);
    let attached = context.report.volumes.pick(&node.volumes).into_iter().filter(|volume| volume.plugin == *plugin);
    let evidence = Evidence::new(say!("It has claims on {}.", Sentence::list(attached.map(|volume| &volume.this))));
    let remedy = Remedy::nomad(
        "Add a node, or move a consumer to another one. To see what runs here:",
        "node status",
        &node.this,
    );
    Some(Finding::new(Code::AttachLimit, severity, &node.this, since, summary).evidence([evidence]).remedies([remedy]))
}
