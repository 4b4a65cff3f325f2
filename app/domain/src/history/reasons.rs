//! Says why an object's health changed. The reason is read from its state, because the finding that
//! would explain it comes only a grace period later.

use crate::facts::{NodeStatus, Role};
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::report::Report;
use crate::state::{Instance, NodeReport, PluginReport, VolumeReport};
use crate::text::Sentence;

/// The words that complete "because …". `None` for a healthy object.
pub(super) fn of(report: &Report, object: &Ref, health: Health) -> Option<Sentence> {
    match health {
        Health::Healthy => None,
        Health::Unknown => Some("csiwatch cannot read all that it rests on".into()),
        Health::Stopped if object.kind == Kind::Node => {
            Some("it takes no work and has no storage".into())
        }
        Health::Stopped => Some("nothing wants it running".into()),
        Health::Down | Health::Degraded => {
            of_state(report, object).or_else(|| of_worst_finding(report, object))
        }
    }
}

fn of_state(report: &Report, object: &Ref) -> Option<Sentence> {
    match object.kind {
        Kind::Plugin => of_plugin(report.plugins.get(object)?),
        Kind::Volume => of_volume(report, report.volumes.get(object)?),
        Kind::HostVolume => Some(say!(
            "it {}",
            report.host_volumes.get(object)?.fault?.to_string()
        )),
        Kind::Node => of_node(report, report.nodes.get(object)?),
        Kind::Job | Kind::Allocation => None,
    }
}

fn of_worst_finding(report: &Report, object: &Ref) -> Option<Sentence> {
    let worst = report
        .findings
        .iter()
        .filter(|it| it.subject == *object)
        .min_by_key(|it| it.severity)?;
    Some(say!("it has the finding {}", worst.code.to_string()))
}

pub(super) fn of_outage(plugin: &Ref, node: Option<&Ref>, health: Health) -> Sentence {
    match node {
        Some(node) => say!("{} has no healthy instance on {}", plugin, node),
        None => say!("its plugin {} is {}", plugin, health.to_string()),
    }
}

/// `of_plugin` is empty, or names the plugin as in " of aws-ebs".
fn of_instance(of_plugin: Sentence, role: Role, instance: &Instance) -> Sentence {
    let noun = match role {
        Role::Node => "node instance",
        Role::Controller => "controller",
    };
    say!(
        "the {}{} on {} is {}",
        noun,
        of_plugin,
        instance.node(),
        instance.state.to_string()
    )
}

fn of_plugin(plugin: &PluginReport) -> Option<Sentence> {
    let worst_role = [Role::Controller, Role::Node]
        .into_iter()
        .min_by_key(|it| plugin.role(*it).health)?;
    let role = plugin.role(worst_role);
    if role.health >= Health::Healthy {
        return None;
    }
    let counts = format!("{} of {} are healthy", role.healthy, role.expected);
    if let Some(worst) = role.instances.first()
        && worst.health < Health::Healthy
    {
        let instance = of_instance(Sentence::default(), worst_role, worst);
        return Some(say!("{}, and {}", instance, counts));
    }
    Some(say!(
        "of its {} instances, {}",
        worst_role.to_string(),
        counts
    ))
}

fn of_volume(report: &Report, volume: &VolumeReport) -> Option<Sentence> {
    let plugin = report.plugins.get(&volume.plugin)?;
    if let Some(mount) = volume.mounts.iter().find(|it| it.state.is_down()) {
        return Some(say!(
            "its mount on {} is {}",
            &mount.node,
            mount.state.to_string()
        ));
    }
    if let Some(claim) = volume.claims.iter().find(|it| !it.state.is_normal()) {
        return Some(say!(
            "its holder, {}, {}",
            claim.holder(),
            claim.condition()
        ));
    }
    for claim in volume.claims.iter().filter(|it| it.has_consumer()) {
        if let Some(node) = &claim.node
            && !plugin.nodes.serves(node)
        {
            return Some(of_outage(&plugin.this, Some(node), plugin.health));
        }
    }
    if plugin.health_of_volumes() < Health::Healthy {
        return Some(of_outage(&plugin.this, None, plugin.health));
    }
    None
}

fn of_node(report: &Report, node: &NodeReport) -> Option<Sentence> {
    if node.status != NodeStatus::Ready {
        return Some(say!("Nomad has it as {}", node.status.to_string()));
    }
    if let Some(hosted) = node
        .plugins
        .iter()
        .find(|it| it.instance.health < Health::Healthy)
    {
        let of_plugin = say!(" of {}", &hosted.plugin);
        return Some(of_instance(of_plugin, hosted.role, &hosted.instance));
    }
    for (volume, _) in report.claims_on(node) {
        if let Some(plugin) = report.plugins.get(&volume.plugin)
            && !plugin.nodes.serves(&node.this)
        {
            return Some(of_outage(&plugin.this, Some(&node.this), plugin.health));
        }
    }
    for (volume, claim) in report.claims_on(node) {
        if !claim.state.is_normal() {
            return Some(say!("the holder of {} {}", &volume.this, claim.condition()));
        }
    }
    if let Some(unmount) = node.failed_unmounts.first() {
        return Some(say!("unmounting {} failed", &unmount.volume));
    }
    for (volume, _) in report.claims_on(node) {
        if let Some(mount) = volume
            .mounts
            .iter()
            .find(|it| it.node == node.this && it.state.is_down())
        {
            return Some(say!(
                "the mount of {} is {}",
                &volume.this,
                mount.state.to_string()
            ));
        }
    }
    for volume in report.host_volumes.pick(&node.host_volumes) {
        if volume.counts_for_verdict()
            && let Some(fault) = volume.fault
        {
            return Some(say!("host volume {} {}", &volume.this, fault.to_string()));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn each_kind_of_object_says_why_it_is_unhealthy_before_any_finding_does() {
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
            "only a finding": s.twin("twin").purge("twin") => "-, it has the finding volume-duplicate, -",
        );
    }
}
