//! Remedies that an operator carries out in a terminal on a host: ending the processes and removing the mounts that a
//! probe saw there.

use super::remedy::Remedy;
use crate::facts::{Mount, Process, ProcessState};
use crate::names::Ref;
use crate::state::State;
use crate::text::{Sentence, shell};

/// The most paths and processes that one command names. If there are more, the finding stays open and names the next ones.
const MOST_PATHS: usize = 20;
const MOST_PROCESSES: usize = 20;

/// The node's name with its address, as in "app-1 (10.0.0.7)".
pub(super) fn describe_host(state: &State, node: &Ref) -> Sentence {
    match state.facts.node(node).and_then(|it| it.address.as_deref()) {
        Some(address) => say!("{} ({})", node, Sentence::detail_of(node, address)),
        None => node.into(),
    }
}

/// Names a process. Only viewers who may read `owner`, a volume or an allocation, see the name.
pub(crate) fn describe_process(process: &Process, owner: &Ref) -> Sentence {
    Sentence::detail_of(owner, &process.to_string())
}

/// Two steps that end the processes: first gently, so that a task can close its files, and then by force. The text names
/// only the first process, because a probe lists the most relevant one first.
pub(super) fn end_processes(host: Sentence, processes: &[Process], owner: &Ref) -> Vec<Remedy> {
    let Some(first) = processes.first() else {
        return Vec::new();
    };
    let gently = match first.container {
        Some(_) => "On {}, stop the container of {}, or power the host off.",
        None => "On {}, end {}, or power the host off.",
    };
    let by_force = match first.state {
        ProcessState::Blocked => {
            "It waits in the kernel, so even a kill ends it only once its storage answers. If it stays, reboot the host."
        }
        _ => "If it is still there after a minute, kill it.",
    };
    let gently = say!(gently, host, describe_process(first, owner));
    vec![
        Remedy::command(gently, stop_command(processes)).with_target(owner),
        Remedy::command(by_force, signal_command("KILL", processes)).with_target(owner),
    ]
}

fn stop_command(processes: &[Process]) -> String {
    let mut commands = Vec::new();
    let mut uncontained = Vec::new();
    for process in processes {
        let Some(container) = &process.container else {
            uncontained.push(process.clone());
            continue;
        };
        let command = format!("sudo {} stop {}", container.runtime, container.id);
        if !commands.contains(&command) {
            commands.push(command);
        }
    }
    if !uncontained.is_empty() {
        commands.push(signal_command("TERM", &uncontained));
    }
    // A suspended process takes no signal until it is woken.
    uncontained.retain(|it| it.state == ProcessState::Suspended);
    if !uncontained.is_empty() {
        commands.push(signal_command("CONT", &uncontained));
    }
    commands.join("; ")
}

fn signal_command(signal: &str, processes: &[Process]) -> String {
    let pids: Vec<_> = processes.iter().map(|it| it.pid.to_string()).collect();
    format!("sudo kill -{signal} {}", pids.join(" "))
}

/// A step that unmounts the mounts, or `None` if none of them has a path on the host.
pub(super) fn unmount(host: Sentence, mounts: &[&Mount], volume: &Ref) -> Option<Remedy> {
    // An allocation's mount must go before the staging mount that it was made from.
    let mut mounts = mounts.to_vec();
    mounts.sort_by_key(|it| it.of.allocation.is_none());
    let mut paths = Vec::new();
    for mount in mounts {
        if mount.is_on_host {
            paths.push(&mount.path);
        } else {
            paths.extend(&mount.other_paths);
        }
    }
    if paths.is_empty() {
        return None;
    }
    let quoted: Vec<_> = paths
        .iter()
        .take(MOST_PATHS)
        .map(|path| shell::quote(path))
        .collect();
    let text = say!("On {}, unmount {} once no process has it.", host, volume);
    let command = format!("sudo umount {}", quoted.join(" "));
    Some(Remedy::command(text, command).with_target(volume))
}

/// The step that stands in for any command made from an old report. Its process IDs may since have gone to other
/// processes, and its paths to a new allocation.
pub(super) fn look_again(host: Sentence, volume: &Ref) -> Remedy {
    let text = "The probe on {} is silent, so what it last saw may have changed. See there what has {} now.";
    Remedy::command(
        say!(text, host, volume),
        "sudo csiwatch probe --once".into(),
    )
}

/// The steps that free a volume on a node: end the processes that use it, and then remove those of its mounts that no
/// running allocation holds. `holder` is a process that is known by its allocation, and that may appear under no mount.
pub(super) fn free_volume(
    state: &State,
    node: &Ref,
    volume: &Ref,
    holder: Option<&Process>,
) -> Vec<Remedy> {
    let mounts = state.left_on(node, volume);
    let host = describe_host(state, node);
    if !mounts.is_empty() && state.silent_probes.contains(&node.into()) {
        return vec![look_again(host, volume)];
    }
    let mut steps = end_processes(host.clone(), &processes_of(&mounts, holder), volume);
    steps.extend(unmount(host.clone(), &mounts, volume));
    if steps.is_empty() && !mounts.is_empty() {
        let text = "The kernel on {} still holds {}, and the probe finds no process that has it. Look there for a loop \
                    device, a swap file, an NFS export or a mount namespace that keeps it, or reboot the host.";
        steps.push(Remedy::advice(say!(text, host, volume)));
    }
    steps
}

/// The first step of [`free_volume`], for a place that shows only one step. Its text includes the forced kill.
pub(crate) fn first_step(
    state: &State,
    node: &Ref,
    volume: &Ref,
    holder: Option<&Process>,
) -> Option<Remedy> {
    let mut step = free_volume(state, node, volume, holder)
        .into_iter()
        .next()?;
    let processes = processes_of(&state.left_on(node, volume), holder);
    if !processes.is_empty() && !state.silent_probes.contains(&node.into()) {
        let kill = Sentence::detail_of(volume, &signal_command("KILL", &processes));
        let text = say!(" Only if the command below does not end it, use {}.", kill);
        step.text = step.text.then(text);
    }
    Some(step)
}

/// The processes that use the mounts, and then `holder`, each once.
fn processes_of(mounts: &[&Mount], holder: Option<&Process>) -> Vec<Process> {
    let mut listed: Vec<_> = mounts.iter().flat_map(|it| &it.processes).collect();
    listed.extend(holder);
    let mut processes = Vec::new();
    for process in listed.into_iter().take(MOST_PROCESSES) {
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
                super::end_processes("n0".into(), all, &volume("db"))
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
