//! Compares the mounts that probes saw of a volume with the volume's claims.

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
    /// When its probe last saw it. Only a view fills this in.
    pub seen_at: Option<Timestamp>,
    /// Its probe's report is recent. Once the probe has fallen silent, only the mounts that had a
    /// fault are still listed.
    pub fresh: bool,
    /// Since when the mount has been missing or left over.
    #[serde(skip)]
    pub(crate) since: Option<Timestamp>,
    /// The mount has left the host's table, and only a mount that nothing uses keeps its file
    /// system.
    #[serde(skip)]
    pub(crate) is_idle: bool,
    /// The probe's record of the mount. For a missing mount, this is what a task's namespace still
    /// has.
    #[serde(flatten, serialize_with = "mount_fields")]
    #[schema(value_type = MountFields)]
    pub facts: Option<Arc<Mount>>,
}

impl MountReport {
    pub fn processes(&self) -> &[Process] {
        self.facts.as_ref().map_or(&[], |it| &it.processes)
    }

    /// How many errors its file system had on record at the probe's last report.
    pub(crate) fn recorded_errors(&self) -> u32 {
        match &self.facts {
            Some(mount) if mount.is_on_host => mount.recorded_errors,
            _ => 0,
        }
    }

    pub fn is_of(&self, claim: &ClaimReport) -> bool {
        self.allocation.as_ref() == Some(&claim.allocation)
    }
}

/// Returns the volume's mounts, worst first, and whether fresh reports cover every claim.
pub(super) fn derive(
    index: &Index,
    volume: &Volume,
    claims: &[ClaimReport],
) -> (Vec<MountReport>, bool) {
    if index.facts.disks.hosts.is_empty() {
        return (Vec::new(), false);
    }
    let mut mounts = Mounts {
        index,
        volume,
        claims,
        rows: Vec::new(),
    };
    for claim in claims {
        mounts.add_if_missing(claim);
    }
    // The allocations' own mounts come first, because a staging mount is listed only where there is
    // none.
    let seen = index.hosts.mounts_of(&volume.spec.key);
    let (own, staging): (Vec<_>, Vec<_>) = seen
        .iter()
        .partition(|(_, mount)| mount.of.allocation.is_some());
    for &(host, mount) in own.into_iter().chain(staging) {
        mounts.add_seen(host, mount);
    }
    for &(host, mount) in index.hosts.idle_mounts_of(&volume.spec.key) {
        mounts.add_idle(host, mount);
    }
    let mut rows = mounts.rows;
    rows.retain(|row| {
        row.fresh
            || row.state.is_down()
            || may_still_be_written(index, row)
            || still_needs_fsck(row, claims)
    });
    for row in &mut rows {
        if !row.fresh && row.state == MountState::Ok {
            row.state = MountState::Unchecked;
        }
    }
    rows.sort_by(|a, b| {
        (a.state, &a.node.name, &a.allocation).cmp(&(b.state, &b.node.name, &b.allocation))
    });
    let verified =
        !claims.is_empty() && claims.iter().all(|claim| is_verified(index, claim, &rows));
    (rows, verified)
}

/// Collects the rows of one volume's mounts.
struct Mounts<'a> {
    index: &'a Index<'a>,
    volume: &'a Volume,
    claims: &'a [ClaimReport],
    rows: Vec<MountReport>,
}

impl Mounts<'_> {
    fn row(&self, host: &Host, state: MountState, mount: Option<&Arc<Mount>>) -> MountReport {
        MountReport {
            node: node_ref(self.index, &host.report.node, self.claims),
            allocation: None,
            state,
            seen_at: None,
            fresh: host.is_fresh(self.index.clock.now),
            since: None,
            is_idle: false,
            facts: mount.cloned(),
        }
    }

    /// Adds a row if the claim's holder runs, and its probe has twice found no mount for it.
    fn add_if_missing(&mut self, claim: &ClaimReport) {
        let (index, key) = (self.index, &self.volume.spec.key);
        if claim.state != ClaimState::Live || self.volume.attachment_mode == "block-device" {
            return;
        }
        let Some(holder) = index.allocation(&claim.allocation) else {
            return;
        };
        let Some(host) = index.hosts.get(&holder.node) else {
            return;
        };
        if holder.client != ClientStatus::Running || !host.is_sole_host_of_node() {
            return;
        }
        let on_node = index
            .hosts
            .mounts_of(key)
            .iter()
            .filter(|(host, _)| host.report.node == holder.node)
            .map(|(_, mount)| *mount);
        let own = on_node
            .clone()
            .filter(|mount| mount.of.allocation.as_ref() == Some(&holder.id))
            .min_by_key(|mount| mount.is_on_host);
        if own.is_some_and(|mount| mount.is_on_host) {
            return;
        }
        let began_by = holder.started_at().map(|at| holder.bounded(at));
        let state = format!("missing/{}/{}", holder.id, key.id);
        let Some(since) = index.hosts.confirm(state, &[host], began_by) else {
            return;
        };
        // A probe that started after the loss knows the task's file system only as the staging
        // mount.
        let used_staging = on_node
            .clone()
            .find(|mount| mount.of.allocation.is_none() && !mount.processes.is_empty());
        self.rows.push(MountReport {
            allocation: Some(holder.to_ref()),
            since: Some(since),
            ..self.row(host, MountState::Missing, own.or(used_staging))
        });
    }

    /// Adds a mount that a probe sees. With no live claim it is left over, once a second look
    /// confirms that.
    fn add_seen(&mut self, host: &Host, mount: &Arc<Mount>) {
        let node = &host.report.node;
        let allocation = mount
            .of
            .allocation
            .as_ref()
            .map(|id| Ref::allocation(&self.volume.spec.key.namespace, id));
        if self.is_listed(node, allocation.as_ref(), mount) {
            return;
        }
        let is_claimed = self.may_be_claimed(node, allocation.as_ref());
        let mut since = None;
        if !is_claimed {
            let state = format!("leftover/{node}/{}", mount.path);
            since = self.index.hosts.confirm(state, &[host], None);
        }
        let state = if since.is_some() {
            MountState::Leftover
        } else if is_claimed && mount.is_on_host {
            mount.state
        } else {
            // A fault in a mount that nobody holds does the volume no harm.
            MountState::Unchecked
        };
        self.rows.push(MountReport {
            allocation,
            since,
            ..self.row(host, state, Some(mount))
        });
    }

    /// Whether a row stands for this mount already. A staging mount that is in use gets its own row
    /// even beside others.
    fn is_listed(&self, node: &NodeId, allocation: Option<&Ref>, mount: &Arc<Mount>) -> bool {
        self.rows.iter().any(|row| match allocation {
            Some(_) => row.allocation.as_ref() == allocation && row.state == MountState::Missing,
            None => {
                row.node == *node
                    && (mount.processes.is_empty() || row.facts.as_ref() == Some(mount))
            }
        })
    }

    /// Whether the allocation, or for a staging mount any allocation on the node, may have a claim
    /// that is not dead.
    fn may_be_claimed(&self, node: &NodeId, allocation: Option<&Ref>) -> bool {
        let mut live = self.claims.iter().filter(|claim| !claim.state.is_dead());
        self.volume.claims.is_none()
            || live.any(|claim| match allocation {
                Some(allocation) => claim.allocation == *allocation,
                None => claim.node.as_ref().is_none_or(|it| it == node),
            })
    }

    /// Adds a file system that a host keeps without using it, unless its node has a row already.
    fn add_idle(&mut self, host: &Host, mount: &Arc<Mount>) {
        if self.rows.iter().all(|row| row.node != host.report.node) {
            self.rows.push(MountReport {
                is_idle: true,
                ..self.row(host, MountState::Unchecked, Some(mount))
            });
        }
    }
}

/// Whether a silent probe last saw a process on a leftover mount. A node that is down does not
/// count: it may have been powered off, and its writers are followed as lost writers.
fn may_still_be_written(index: &Index, row: &MountReport) -> bool {
    row.state == MountState::Leftover
        && !row.processes().is_empty()
        && index.node_is_ready(&row.node)
}

/// Only fsck clears a file system's errors, and it cannot run while the holder has the mount.
fn still_needs_fsck(row: &MountReport, claims: &[ClaimReport]) -> bool {
    let mut live = claims.iter().filter(|it| it.state == ClaimState::Live);
    row.recorded_errors() > 0 && live.any(|claim| row.is_of(claim))
}

/// Whether a fresh report covers the claim, and only one host reports as the claim's node.
fn is_verified(index: &Index, claim: &ClaimReport, rows: &[MountReport]) -> bool {
    let now = index.clock.now;
    let host = claim.node.as_ref().and_then(|node| index.hosts.get(node));
    if host.is_some_and(|host| host.fresh_twins(now).next().is_some()) {
        return false;
    }
    match claim.state {
        ClaimState::Live => rows
            .iter()
            .any(|row| row.is_of(claim) && row.fresh && row.state != MountState::Unchecked),
        _ => host.is_some_and(|host| host.is_fresh(now)),
    }
}

/// Nomad forgets a node that stays down. The volume's claims still have its name.
fn node_ref(index: &Index, id: &NodeId, claims: &[ClaimReport]) -> Ref {
    if index.node(id).is_none()
        && let Some(remembered) = claims
            .iter()
            .flat_map(|claim| &claim.node)
            .find(|node| *node == id)
    {
        return remembered.clone();
    }
    index.node_ref(id)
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
        format!("{} {verified} | mounts: {}.", db.health, joined(each))
    }

    #[test]
    fn a_claim_is_verified_only_by_a_fresh_look_at_its_mount() {
        cases!(s = Scene::usual().probe("n0", 30), outline(&s);
            "seen": () => "healthy verified | ok n0 a2 [process 102 (postgres)].",
            "too long ago": s.report_again("n0", 31) => "healthy unverified | mounts: .",
            "by a clock far ahead": s.report_again("n0", -31) => "healthy unverified",
            "no probe": s.facts.disks.hosts.clear() => "healthy unverified",
            "one of two": s.share("db").and_place("db", "n1") => "healthy unverified",
            "both": s.share("db").and_place("db", "n1").probe("n1", 1) => "healthy verified | ok n0 a2 | ok n1 a3",
            "not answered yet": s.mount("a2").state = MountState::Unchecked => "healthy unverified | unchecked",
            "unclaimed": s.exit("a2", 99).probe("n0", 1) => "healthy unverified",
            "old facts": s.go_stale() => "unknown unverified",
            "read-only": s.mount("a2").state = MountState::ReadOnly => "down verified | read-only n0 a2",
            "and then silent": s.report_again("n0", 99).mount("a2").state = MountState::Hung => "down unverified | hung",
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
        cases!(s = Scene::usual().probe("n0", 20).seen(20).unmount_on_host("a2").report_again("n0", 10).seen(10), outline(&s);
            "not yet": s.report_again("n0", 9) => "healthy unverified",
            "it has": s.report_again("n0", 8) => "down verified | missing n0 a2 [process 102 (postgres)].",
            "no task has it": s.report_again("n0", 8).clear_host("n0") => "down verified | missing n0 a2 [].",
            "a new probe knows it by its staging mount": s.report_again("n0", 8).mount("a2").of.allocation = None
                => "down verified | missing n0 a2 [process 102 (postgres)].",
            "a twin may have it": s.report_again("n0", 8).clear_host("n0").twin_host("n0", 99) => "healthy unverified | mounts: .",
            "it is stopping": s.report_again("n0", 8).signal("a2", 5) => "healthy verified | mounts: unchecked n0 a2 [process 102 (postgres)].",
            "it has not started": s.report_again("n0", 8).clear_host("n0").wait("a2", 5) => "healthy unverified",
            "a device file": s.report_again("n0", 8).clear_host("n0").volume("db").attachment_mode = "block-device".into() => "healthy unverified",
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
            "in a report from before its exit": s.exit("a2", 9).report_again("n0", 31) => "healthy unverified | mounts: .",
            "and then silent": s.exit("a2", 99).report_again("n0", 90).seen(90) => "down unverified | leftover n0 a2 [process 102",
            "with no process, and then silent": s.exit("a2", 99).end_on_host("a2").report_again("n0", 90).seen(90) => "healthy unverified | mounts: .",
            "of a namesake": s.and_place("db", "n0").alloc("a2").job = Key::new("team", "db") => "down verified | mounts: missing n0 a2 [], missing n0 a3 [].",
        );
    }
}
