//! What only a terminal on the host can do about what a probe saw there.

use super::finding::Remedy;
use crate::facts::{Mount, Process, ProcessState};
use crate::names::Ref;
use crate::state::State;
use crate::text::{Sentence, shell};

/// "app-1 (10.0.0.7)"
pub(crate) fn host(state: &State, node: &Ref) -> Sentence {
    let address = state.facts.node(node).and_then(|it| it.address.as_deref());
    address.map_or(node.into(), |address| say!("{} ({})", node, Sentence::detail_of(node, address)))
}

/// `owner` is the volume or the allocation whose readers may know of the process.
pub(crate) fn name(process: &Process, owner: &Ref) -> Sentence {
    Sentence::detail_of(owner, &process.to_string())
}

/// `processes` are ordered as a probe orders them, the most telling first.
pub(crate) fn end(host: Sentence, processes: &[Process], owner: &Ref) -> Option<Remedy> {
    let first = processes.first()?;
    let text = match first.state {
        ProcessState::Blocked => say!(
            "On {}, kill {}. It waits in the kernel, so it ends only once its storage answers. If it stays, reboot the host.",
            host,
            name(first, owner)
        ),
        _ => say!("On {}, end {}, or power the host off.", host, name(first, owner)),
    };
    let pids: Vec<_> = processes.iter().map(|it| it.pid.to_string()).collect();
    Some(Remedy { target: Some(owner.clone()), ..Remedy::command(text, format!("sudo kill -KILL {}", pids.join(" "))) })
}

/// An allocation's mount goes before the staging mount that it was made from.
pub(crate) fn unmount<'a>(host: Sentence, mounts: impl Iterator<Item = &'a Mount>, volume: &Ref) -> Option<Remedy> {
    let mut mounts: Vec<_> = mounts.filter(|it| it.is_on_host).collect();
    mounts.sort_by_key(|it| it.of.allocation.is_none());
    let paths = mounts.iter().map(|it| shell::quote(&it.path)).reduce(|so_far, path| format!("{so_far} {path}"))?;
    let text = say!("On {}, unmount {} once no process has it.", host, volume);
    Some(Remedy { target: Some(volume.clone()), ..Remedy::command(text, format!("sudo umount {paths}")) })
}

/// Frees the volume on a node: its processes, and then its mounts that no running allocation holds. `holder` is a
/// process that is known by its allocation, and perhaps by no mount.
pub(crate) fn clear(state: &State, node: &Ref, volume: &Ref, holder: Option<&Process>) -> Vec<Remedy> {
    let mounts = state.left_on(node, volume);
    let mut processes: Vec<_> = mounts.iter().flat_map(|it| &it.processes).cloned().collect();
    processes.extend(holder.filter(|it| !processes.contains(it)).cloned());
    let unmount = unmount(host(state, node), mounts.iter().copied(), volume);
    end(host(state, node), &processes, volume).into_iter().chain(unmount).collect()
}
