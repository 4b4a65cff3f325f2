use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::state::NodeReport;
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .nodes
        .iter()
        .filter_map(|node| finding(context, node))
        .collect()
}

fn finding(context: &Context, node: &NodeReport) -> Option<Finding> {
    let limits = node.plugins.iter().filter_map(|hosted| {
        Some((
            &hosted.plugin,
            hosted.used_volumes,
            hosted.instance.max_volumes?,
        ))
    });
    let nearly_full = limits.filter(|(_, used, most)| *used > 0 && *used >= most - most / 10);
    let (plugin, used, most) =
        nearly_full.min_by_key(|(_, used, most)| most.saturating_sub(*used))?;
    let (severity, consequence) = if used >= most {
        (Severity::Warning, "No more can be attached there.")
    } else {
        (Severity::Info, "It will soon take no more.")
    };
    let summary = say!(
        "{} has {} of the {} volumes that {} can attach to it. {}",
        &node.this,
        used,
        most,
        plugin,
        consequence
    );
    let since = context
        .index
        .clock
        .since(Finding::id_of(Code::AttachLimit, &node.this), None);
    let attached = context
        .state
        .volumes
        .pick(&node.volumes)
        .into_iter()
        .filter(|volume| volume.plugin == *plugin);
    let attached: Vec<_> = attached.map(|volume| &volume.this).collect();
    let evidence = Evidence::new(say!(
        "It has claims on {}.",
        Sentence::list(attached.clone())
    ))
    .about(attached)
    .about([plugin]);
    let remedy = Remedy::nomad(
        "Add a node, or move a consumer to another one. To see what runs here:",
        "node status",
        &node.this,
    );
    Some(
        Finding::new(Code::AttachLimit, severity, &node.this, since, summary)
            .evidence([evidence])
            .remedies([remedy]),
    )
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
