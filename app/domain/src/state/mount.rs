//! A volume's mounts, as the probes saw them, held against its claims.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::claim::{ClaimReport, ClaimState};
use super::index::Index;
use crate::facts::{ClientStatus, Host, Mount, MountState, Process, Volume};
use crate::names::{NodeId, Ref, id_if_any, id_only};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct MountReport {
    #[serde(serialize_with = "id_only")]
    #[schema(value_type = String)]
    pub node: Ref,
    /// `None` for the staging mount, which is listed only where no allocation has one.
    #[serde(serialize_with = "id_if_any")]
    #[schema(value_type = Option<String>)]
    pub allocation: Option<Ref>,
    pub state: MountState,
    /// Only a view has it.
    pub seen_at: Option<Timestamp>,
    /// Otherwise its probe has fallen silent. What was wrong then is kept, and nothing else.
    pub fresh: bool,
    /// Since when it is missing or left over.
    #[serde(skip)]
    pub(crate) since: Option<Timestamp>,
    /// It has left the host's table, and only a mount that nothing uses keeps its file system.
    #[serde(skip)]
    pub(crate) is_idle: bool,
    /// Of a missing one, what a task's namespace still has.
    #[serde(flatten, serialize_with = "mount_fields")]
    #[schema(value_type = MountFields)]
    pub facts: Option<Arc<Mount>>,
}

impl MountReport {
    pub fn processes(&self) -> &[Process] {
        self.facts.as_ref().map_or(&[], |it| &it.processes)
    }

    /// How many errors its file system has on record, while that is known.
    pub(crate) fn recorded_errors(&self) -> u32 {
        self.facts
            .as_ref()
            .filter(|it| self.fresh && it.is_on_host)
            .map_or(0, |it| it.recorded_errors)
    }

    pub fn is_of(&self, claim: &ClaimReport) -> bool {
        self.allocation.as_ref() == Some(&claim.allocation)
    }
}

/// Worst first, and whether a fresh report covers every claim.
pub(super) fn derive(
    index: &Index,
    volume: &Volume,
    claims: &[ClaimReport],
) -> (Vec<MountReport>, bool) {
    if index.facts.disks.hosts.is_empty() {
        return (Vec::new(), false);
    }
    let (key, seen) = (&volume.spec.key, index.hosts.mounts_of(&volume.spec.key));
    let row = |host: &Host, allocation: Option<Ref>, state, since, facts: Option<&Arc<Mount>>| {
        MountReport {
            node: node_ref(index, &host.report.node, claims),
            fresh: host.is_fresh(index.clock.now),
            seen_at: None,
            is_idle: false,
            facts: facts.cloned(),
            allocation,
            state,
            since,
        }
    };
    let on = |node: &NodeId| {
        seen.iter()
            .filter(|(host, _)| host.report.node == *node)
            .map(|(_, it)| *it)
            .collect::<Vec<_>>()
    };
    let mut rows = Vec::new();
    for claim in claims
        .iter()
        .filter(|claim| claim.state == ClaimState::Live && volume.attachment_mode != "block-device")
    {
        let holder = index
            .allocation(&claim.allocation)
            .filter(|it| it.client == ClientStatus::Running);
        let Some((holder, host)) = holder.and_then(|it| Some((it, index.hosts.get(&it.node)?)))
        else {
            continue;
        };
        let there = on(&holder.node);
        let own = there
            .iter()
            .filter(|it| it.of.allocation.as_ref() == Some(&holder.id))
            .min_by_key(|it| it.is_on_host);
        if own.is_none_or(|it| !it.is_on_host) && host.speaks_for_its_node() {
            let began_by = holder.started_at().map(|at| holder.bounded(at));
            let since = index.hosts.confirm(
                format!("missing/{}/{}", holder.id, key.id),
                &[host],
                began_by,
            );
            let left = own.or(there
                .iter()
                .find(|it| it.of.allocation.is_none() && !it.processes.is_empty()));
            rows.extend(since.map(|_| {
                row(
                    host,
                    Some(holder.to_ref()),
                    MountState::Missing,
                    since,
                    left.copied(),
                )
            }));
        }
    }
    // The allocations' own come first, so that a staging mount knows whether it has any.
    let (own, staged): (Vec<_>, Vec<_>) = seen
        .iter()
        .partition(|(_, mount)| mount.of.allocation.is_some());
    for &(host, mount) in own.into_iter().chain(staged) {
        let (node, allocation) = (
            &host.report.node,
            mount
                .of
                .allocation
                .as_ref()
                .map(|id| Ref::allocation(&key.namespace, id)),
        );
        let is_listed = |it: &MountReport| match allocation {
            Some(_) => it.allocation == allocation && it.state == MountState::Missing,
            None => {
                it.node == *node && (mount.processes.is_empty() || it.facts.as_ref() == Some(mount))
            }
        };
        if rows.iter().any(is_listed) {
            continue;
        }
        let is_its = |claim: &ClaimReport| match &allocation {
            Some(allocation) => claim.allocation == *allocation,
            None => claim.node.as_ref().is_none_or(|it| it == node),
        };
        let is_claimed = volume.claims.is_none()
            || claims
                .iter()
                .any(|claim| is_its(claim) && !claim.state.is_dead());
        let since = (!is_claimed).then(|| {
            index
                .hosts
                .confirm(format!("leftover/{node}/{}", mount.path), &[host], None)
        });
        let state = match since {
            Some(Some(_)) => MountState::Leftover,
            // Whatever ails a mount that nobody holds is no harm to the volume.
            Some(None) => MountState::Unchecked,
            None if mount.is_on_host => mount.state,
            None => MountState::Unchecked,
        };
        rows.push(row(host, allocation, state, since.flatten(), Some(mount)));
    }
    for &(host, mount) in index.hosts.idle_mounts_of(key) {
        if rows.iter().all(|it| it.node != host.report.node) {
            rows.push(MountReport {
                is_idle: true,
                ..row(host, None, MountState::Unchecked, None, Some(mount))
            });
        }
    }
    // A node that is down may have been powered off. If it was lost, its writer is followed as that.
    let may_still_write = |it: &MountReport| {
        it.state == MountState::Leftover
            && !it.processes().is_empty()
            && index.node_is_ready(&it.node)
    };
    rows.retain(|it| it.fresh || it.state.is_down() || may_still_write(it));
    rows.sort_by(|a, b| {
        (a.state, &a.node.name, &a.allocation).cmp(&(b.state, &b.node.name, &b.allocation))
    });
    let is_covered = |claim: &ClaimReport| match claim.state {
        ClaimState::Live => rows
            .iter()
            .any(|it| it.is_of(claim) && it.fresh && it.state != MountState::Unchecked),
        _ => claim
            .node
            .as_ref()
            .is_some_and(|node| index.hosts.fresh(node).is_some()),
    };
    let is_on_twins = |claim: &ClaimReport| {
        let host = claim.node.as_ref().and_then(|node| index.hosts.get(node));
        host.is_some_and(|host| host.fresh_twins(index.clock.now).next().is_some())
    };
    let verified = !claims.is_empty()
        && claims
            .iter()
            .all(|claim| is_covered(claim) && !is_on_twins(claim));
    (rows, verified)
}

/// Nomad forgets a node that stays down, and its claims remember the name.
fn node_ref(index: &Index, id: &NodeId, claims: &[ClaimReport]) -> Ref {
    let remembered = || {
        claims
            .iter()
            .flat_map(|claim| &claim.node)
            .find(|node| *node == id)
            .cloned()
    };
    index
        .node(id)
        .map(|it| it.to_ref())
        .or_else(remembered)
        .unwrap_or_else(|| Ref::node(id, ""))
}

#[derive(Serialize, ToSchema)]
pub struct MountFields<'a> {
    processes: &'a [Process],
    path: Option<&'a str>,
    device: Option<&'a str>,
    fs_type: Option<&'a str>,
    writable: bool,
    error: Option<&'a str>,
}

fn mount_fields<S: Serializer>(
    mount: &Option<Arc<Mount>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mount = mount.as_deref();
    let fields = MountFields {
        processes: mount.map_or(&[], |it| &it.processes),
        path: mount.map(|it| &*it.path),
        device: mount.map(|it| &*it.device),
        fs_type: mount.map(|it| &*it.fs_type),
        writable: mount.is_some_and(|it| it.writable),
        error: mount.and_then(|it| it.error.as_deref()),
    };
    fields.serialize(serializer)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn outline(scene: &Scene) -> String {
        let report = scene.report();
        let db = report.volumes.get(&volume("db")).unwrap();
        let each = db.mounts.iter().map(|it| {
            format!(
                "{} {} {} [{}]",
                it.state,
                it.node,
                joined(&it.allocation),
                joined(it.processes())
            )
        });
        let verified = if db.verified {
            "verified"
        } else {
            "unverified"
        };
        format!("{} {verified} | {}.", db.health, joined(each))
    }

    #[test]
    fn a_claim_is_verified_only_by_a_fresh_look_at_its_mount() {
        cases!(s = Scene::usual().probe("n0", 30), outline(&s);
            "seen": () => "healthy verified | ok n0 a2 [process 102 (postgres)].",
            "too long ago": s.heard("n0", 31) => "healthy unverified | !ok",
            "by a clock far ahead": s.heard("n0", -31) => "healthy unverified",
            "no probe": s.facts.disks.hosts.clear() => "healthy unverified",
            "one of two": s.share("db").and("db", "n1") => "healthy unverified",
            "both": s.share("db").and("db", "n1").probe("n1", 1) => "healthy verified | ok n0 a2 | ok n1 a3",
            "not answered yet": s.mount("a2").state = MountState::Unchecked => "healthy unverified | unchecked",
            "unclaimed": s.exit("a2", 99).probe("n0", 1) => "healthy unverified",
            "old facts": s.go_stale() => "unknown unverified",
            "read-only": s.mount("a2").state = MountState::ReadOnly => "down verified | read-only n0 a2",
            "and then silent": s.heard("n0", 99).mount("a2").state = MountState::Hung => "down unverified | hung",
            "unread claims": s.hide_claims("db") => "unknown unverified | ok n0 a2",
            "old errors": s.mount("a2").recorded_errors = 2 => "degraded verified | ok n0 a2",
            "another host reports as its node": s.twin_host("n0", 1) => "healthy unverified | ok n0 a2",
            "its second mount fails": s.with(|s| {
                let second = Mount { path: "second".into(), state: MountState::Failing, ..s.mount("a2").clone() };
                s.host("n0").mounts.push(second.into());
            }) => "down verified | failing n0 a2 | ok n0 a2",
        );
    }

    #[test]
    fn a_running_holders_mount_is_missing_once_the_probe_has_looked_again() {
        cases!(s = Scene::usual().probe("n0", 20).seen(20).unmount_on_host("a2").heard("n0", 10).seen(10), outline(&s);
            "not yet": s.heard("n0", 9) => "healthy unverified",
            "it has": s.heard("n0", 8) => "down verified | missing n0 a2 [process 102 (postgres)].",
            "no task has it": s.heard("n0", 8).clear_host("n0") => "down verified | missing n0 a2 [].",
            "a new probe knows it by its staging mount": s.heard("n0", 8).mount("a2").of.allocation = None
                => "down verified | missing n0 a2 [process 102 (postgres)].",
            "a twin may have it": s.heard("n0", 8).clear_host("n0").twin_host("n0", 99) => "healthy unverified | !missing",
            "it is stopping": s.heard("n0", 8).signal("a2", 5) => "healthy verified | !missing",
            "it has not started": s.heard("n0", 8).clear_host("n0").wait("a2", 5) => "healthy unverified",
            "a device file": s.heard("n0", 8).clear_host("n0").volume("db").attachment_mode = "block-device".into() => "healthy unverified",
        );
        cases!(s = Scene::usual().probe("n0", 5).clear_host("n0").set("a2", Run, Running, 0), outline(&s);
            "a single look, long after its start": s.event("a2", "Started", 7) => "down verified",
            "just after": s.event("a2", "Started", 6) => "healthy unverified",
        );
    }

    #[test]
    fn a_mount_without_a_live_claim_is_left_over() {
        cases!(s = Scene::usual().probe("n0", 1), outline(&s);
            "released": s.exit("a2", 99) => "down unverified | leftover n0 a2 [process 102 (postgres)].",
            "an exporter keeps a copy": s.exit("a2", 99).release_on_host("a2", Release::KeptIdle)
                => "healthy unverified | unchecked n0  [process 77 (postgres)].",
            "of a holder that was lost": s.crash("n0", 99).release_on_host("a2", Release::KeptIdle) => "down verified | unchecked n0",
            "only just": s.seen(9).exit("a2", 5) => "healthy unverified | unchecked",
            "lost": s.crash("n0", 9) => "down verified | leftover n0 a2",
            "staged": s.exit("a2", 99).host("n0").mounts.retain(|it| it.of.allocation.is_none()) => "degraded unverified | leftover n0  [].",
            "in a report from before its exit": s.exit("a2", 9).heard("n0", 31) => "healthy unverified | !leftover",
            "and then silent": s.exit("a2", 99).heard("n0", 90).seen(90) => "down unverified | leftover n0 a2 [process 102",
            "with no process, and then silent": s.exit("a2", 99).end_on_host("a2").heard("n0", 90).seen(90) => "healthy unverified | !leftover",
            "of a namesake": s.and("db", "n0").alloc("a2").job = Key::new("team", "db") => "down verified | !ok n0 a2",
        );
    }
}
