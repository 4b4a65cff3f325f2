//! Why an object is unwell. Its health changes a grace period before a finding would say.

use crate::facts::{NodeStatus, Role};
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::report::Report;
use crate::state::{Instance, NodeReport, PluginReport, VolumeReport};
use crate::text::Sentence;

/// It completes "because …".
pub(super) fn of(report: &Report, object: &Ref, health: Health) -> Option<Sentence> {
    let of_state = || match object.kind {
        Kind::Plugin => of_plugin(report.plugins.get(object)?),
        Kind::Volume => of_volume(report, report.volumes.get(object)?),
        Kind::Node => of_node(report, report.nodes.get(object)?),
        Kind::Job | Kind::Allocation => None,
    };
    let of_finding = || {
        let own = report
            .findings
            .iter()
            .filter(|it| it.subject == *object)
            .min_by_key(|it| it.severity);
        own.map(|it| say!("of {}", it.code.to_string()))
    };
    match health {
        Health::Healthy => None,
        Health::Unknown => Some("csiwatch cannot read all that it rests on".into()),
        Health::Stopped if object.kind == Kind::Node => {
            Some("it takes no work and has no storage".into())
        }
        Health::Stopped => Some("nothing wants it running".into()),
        Health::Down | Health::Degraded => of_state().or_else(of_finding),
    }
}

pub(super) fn of_outage(plugin: &Ref, node: Option<&Ref>, health: Health) -> Sentence {
    match node {
        Some(node) => say!("{} has no healthy instance on {}", plugin, node),
        None => say!("its plugin {} is {}", plugin, health.to_string()),
    }
}

fn of_instance(plugin: Sentence, role: Role, it: &Instance) -> Sentence {
    let noun = if role == Role::Node {
        "node instance"
    } else {
        "controller"
    };
    say!(
        "the {}{} on {} is {}",
        noun,
        plugin,
        it.node(),
        it.state.to_string()
    )
}

fn of_plugin(plugin: &PluginReport) -> Option<Sentence> {
    let role = [Role::Controller, Role::Node]
        .into_iter()
        .min_by_key(|it| plugin.role(*it).health)?;
    let report = Some(plugin.role(role)).filter(|it| it.health < Health::Healthy)?;
    let counts = format!("{} of {} are healthy", report.healthy, report.expected);
    Some(
        match report
            .instances
            .first()
            .filter(|it| it.health < Health::Healthy)
        {
            Some(worst) => say!(
                "{}, and {}",
                of_instance(Sentence::default(), role, worst),
                counts
            ),
            None => say!("of its {} instances, {}", role.to_string(), counts),
        },
    )
}

fn of_volume(report: &Report, volume: &VolumeReport) -> Option<Sentence> {
    let plugin = report.plugins.get(&volume.plugin)?;
    let mount = volume.mounts.iter().find(|it| it.state.is_down());
    let claim = volume.claims.iter().find(|it| !it.state.is_normal());
    let unserved = volume
        .claims
        .iter()
        .filter(|it| it.has_consumer())
        .flat_map(|it| &it.node)
        .find(|it| !plugin.nodes.serves(it));
    let left = Some(plugin.health_of_volumes()).filter(|it| *it < Health::Healthy);
    (mount.map(|it| say!("its mount on {} is {}", &it.node, it.state.to_string())))
        .or_else(|| claim.map(|it| say!("its holder, {}, {}", it.holder(), it.condition())))
        .or_else(|| unserved.map(|node| of_outage(&plugin.this, Some(node), plugin.health)))
        .or_else(|| left.map(|_| of_outage(&plugin.this, None, plugin.health)))
}

fn of_node(report: &Report, node: &NodeReport) -> Option<Sentence> {
    let instance = node
        .plugins
        .iter()
        .find(|it| it.instance.health < Health::Healthy);
    let claim = report
        .claims_on(node)
        .find(|(_, claim)| !claim.state.is_normal());
    let unserved = report
        .claims_on(node)
        .filter_map(|(it, _)| report.plugins.get(&it.plugin))
        .find(|it| !it.nodes.serves(&node.this));
    ((node.status != NodeStatus::Ready)
        .then(|| say!("Nomad has it as {}", node.status.to_string())))
    .or_else(|| instance.map(|it| of_instance(say!(" of {}", &it.plugin), it.role, &it.instance)))
    .or_else(|| unserved.map(|it| of_outage(&it.this, Some(&node.this), it.health)))
    .or_else(|| claim.map(|(volume, it)| say!("the holder of {} {}", &volume.this, it.condition())))
    .or_else(|| {
        node.failed_unmounts
            .first()
            .map(|it| say!("unmounting {} failed", &it.volume))
    })
    .or_else(|| {
        let mounts = report
            .claims_on(node)
            .flat_map(|(volume, _)| volume.mounts.iter().map(move |it| (volume, it)));
        let (volume, mount) = mounts
            .into_iter()
            .find(|(_, it)| it.node == node.this && it.state.is_down())?;
        Some(say!(
            "the mount of {} is {}",
            &volume.this,
            mount.state.to_string()
        ))
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn each_kind_of_object_says_why_it_is_unwell_before_any_finding_does() {
        let outline = |s: &Scene| {
            let report = s.report();
            let why = |it: Ref| {
                super::of(&report, &it, report.find(&it).unwrap().1).unwrap_or("-".into())
            };
            joined([Ref::plugin(PLUGIN), volume("db"), node("n0")].map(why))
        };
        cases!(s = Scene::with_controller(), outline(&s);
            "well": () => "-, -, -",
            "an instance": s.fail("a0", 1) => "the node instance on n0 is failed, and 1 of 2 are healthy, \
                disk has no healthy instance on n0, the node instance of disk on n0 is failed",
            "a controller": s.fail("a3", 1) => "the controller on n1 is failed, and 0 of 1 are healthy, its plugin disk is down, -",
            "a claim": s.end("a2", 99) => "-, its holder, allocation a2 of db on n0, has ended, the holder of db has ended",
            "a node": s.crash("n0", 1) => "-, its holder, allocation a2 of db on n0, was lost with its node, Nomad has it as down",
            "only a finding": s.twin("twin").purge("twin") => "-, of volume-duplicate, -",
        );
    }
}
