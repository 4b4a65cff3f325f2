//! What only a terminal on the host can do about what a probe saw there.

use super::finding::Remedy;
use crate::facts::{Mount, Process, ProcessState};
use crate::names::Ref;
use crate::state::State;
use crate::text::{Sentence, shell};

/// A command names no more than these. The finding stays, and then names the next.
const MOST_PATHS: usize = 20;
const MOST_PROCESSES: usize = 20;

/// "app-1 (10.0.0.7)"
pub(crate) fn host(state: &State, node: &Ref) -> Sentence {
    let address = state.facts.node(node).and_then(|it| it.address.as_deref());
    address.map_or(node.into(), |address| {
        say!("{} ({})", node, Sentence::detail_of(node, address))
    })
}

/// `owner` is the volume or the allocation whose readers may know of the process.
pub(crate) fn name(process: &Process, owner: &Ref) -> Sentence {
    Sentence::detail_of(owner, &process.to_string())
}

/// First gently, so that a task can close its files, and then by force. `processes` are ordered as a probe orders them,
/// the most telling first.
pub(crate) fn end(host: Sentence, processes: &[Process], owner: &Ref) -> Vec<Remedy> {
    let Some(first) = processes.first() else {
        return Vec::new();
    };
    let gently = match first.container {
        Some(_) => say!(
            "On {}, stop the container of {}, or power the host off.",
            host,
            name(first, owner)
        ),
        None => say!(
            "On {}, end {}, or power the host off.",
            host,
            name(first, owner)
        ),
    };
    let by_force = match first.state {
        ProcessState::Blocked => {
            "It waits in the kernel, so even a kill ends it only once its storage answers. If it stays, reboot the host."
        }
        _ => "If it is still there after a minute, kill it.",
    };
    let steps = [
        Remedy::command(gently, stop_command(processes)),
        Remedy::command(by_force, kill_command(processes)),
    ];
    steps
        .map(|step| Remedy {
            target: Some(owner.clone()),
            ..step
        })
        .into()
}

fn stop_command(processes: &[Process]) -> String {
    let mut commands = Vec::new();
    for container in processes.iter().flat_map(|it| &it.container) {
        let command = format!("sudo {} stop {}", container.runtime, container.id);
        if !commands.contains(&command) {
            commands.push(command);
        }
    }
    let bare = || processes.iter().filter(|it| it.container.is_none());
    commands.extend(signal("TERM", bare()));
    // A suspended process takes no signal until it is woken.
    commands.extend(signal(
        "CONT",
        bare().filter(|it| it.state == ProcessState::Suspended),
    ));
    commands.join("; ")
}

fn kill_command(processes: &[Process]) -> String {
    signal("KILL", processes.iter()).unwrap_or_default()
}

fn signal<'a>(name: &str, processes: impl Iterator<Item = &'a Process>) -> Option<String> {
    let pids: Vec<_> = processes.map(|it| it.pid.to_string()).collect();
    (!pids.is_empty()).then(|| format!("sudo kill -{name} {}", pids.join(" ")))
}

/// An allocation's mount goes before the staging mount that it was made from.
pub(crate) fn unmount<'a>(
    host: Sentence,
    mounts: impl Iterator<Item = &'a Mount>,
    volume: &Ref,
) -> Option<Remedy> {
    let mut mounts: Vec<_> = mounts.collect();
    mounts.sort_by_key(|it| it.of.allocation.is_none());
    let paths = mounts.iter().flat_map(|it| {
        if it.is_on_host {
            std::slice::from_ref(&it.path)
        } else {
            &it.other_paths
        }
    });
    let paths: Vec<_> = paths
        .take(MOST_PATHS)
        .map(|path| shell::quote(path))
        .collect();
    if paths.is_empty() {
        return None;
    }
    let text = say!("On {}, unmount {} once no process has it.", host, volume);
    Some(Remedy {
        target: Some(volume.clone()),
        ..Remedy::command(text, format!("sudo umount {}", paths.join(" ")))
    })
}

/// Frees the volume on a node: its processes, and then its mounts that no running allocation holds. `holder` is a
/// process that is known by its allocation, and perhaps by no mount.
pub(crate) fn clear(
    state: &State,
    node: &Ref,
    volume: &Ref,
    holder: Option<&Process>,
) -> Vec<Remedy> {
    let mounts = state.left_on(node, volume);
    let mut steps = end(host(state, node), &processes_of(&mounts, holder), volume);
    steps.extend(unmount(host(state, node), mounts.iter().copied(), volume));
    if steps.is_empty() && !mounts.is_empty() {
        let text = "The kernel on {} still holds {}, and the probe finds no process that has it. Look there for a loop \
                    device, a swap file, an NFS export or a mount namespace that keeps it, or reboot the host.";
        steps.push(Remedy::advice(say!(text, host(state, node), volume)));
    }
    steps
}

/// The first step of `clear`, for where there is room for only one.
pub(crate) fn first_step(
    state: &State,
    node: &Ref,
    volume: &Ref,
    holder: Option<&Process>,
) -> Option<Remedy> {
    let mut step = clear(state, node, volume, holder).into_iter().next()?;
    let processes = processes_of(&state.left_on(node, volume), holder);
    if !processes.is_empty() {
        let by_force = Sentence::detail_of(volume, &kill_command(&processes));
        step.text = step.text.then(say!(
            " Only if the command below does not end it, use {}.",
            by_force
        ));
    }
    Some(step)
}

fn processes_of(mounts: &[&Mount], holder: Option<&Process>) -> Vec<Process> {
    let mut processes = Vec::new();
    for process in mounts
        .iter()
        .flat_map(|it| &it.processes)
        .chain(holder)
        .take(MOST_PROCESSES)
    {
        if !processes.contains(process) {
            processes.push(process.clone());
        }
    }
    processes
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_process_is_ended_gently_and_by_its_container_before_it_is_killed() {
        let outline = |all: &[Process]| {
            joined(
                super::end("n0".into(), all, &volume("db"))
                    .into_iter()
                    .flat_map(|step| step.command),
            )
        };
        let in_container = |pid| Process {
            container: Some(container("0123456789ab")),
            ..process(pid)
        };
        cases!(all = vec![process(7)], outline(&all);
            "bare": () => "sudo kill -TERM 7, sudo kill -KILL 7",
            "suspended": all[0].state = ProcessState::Suspended => "sudo kill -TERM 7; sudo kill -CONT 7, sudo kill -KILL 7",
            "in a container": all = vec![in_container(7), in_container(8)] => "sudo docker stop 0123456789ab, sudo kill -KILL 7 8",
            "both": all.push(in_container(8)) => "sudo docker stop 0123456789ab; sudo kill -TERM 7, sudo kill -KILL 7 8",
        );
    }
}
