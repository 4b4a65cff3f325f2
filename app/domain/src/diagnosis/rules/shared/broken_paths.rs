//! The summary, evidence and remedies for a host volume whose path a probe finds broken.

use super::host_disks::{seen_at_path, stop_writers};
use crate::action::Action;
use crate::code::Severity;
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::remedy::Remedy;
use crate::facts::{HostPath, MountFault, MountState};
use crate::names::Ref;
use crate::state::{HostVolumeFault, HostVolumeKind, HostVolumeReport};
use crate::text::Sentence;

pub struct BrokenPath<'a> {
    pub volume: &'a HostVolumeReport,
    pub node: &'a Ref,
    seen: &'a HostPath,
    /// The jobs that use the volume, and still have a folder which its path no longer leads to.
    /// They are left out while the path itself is broken, because that comes first.
    stale_jobs: Vec<Ref>,
}

impl<'a> BrokenPath<'a> {
    pub fn of(context: &Context<'a>, volume: &'a HostVolumeReport) -> Option<Self> {
        if volume.fault != Some(HostVolumeFault::PathBroken) {
            return None;
        }
        let seen = seen_at_path(context, volume)?;
        let mut stale_jobs = Vec::new();
        if !seen.state.is_broken() {
            for user in volume.disk.writers.iter().chain(&volume.disk.readers) {
                if let Some(alloc) = &user.allocation
                    && seen.stale_in.contains(&alloc.id.as_str().into())
                {
                    stale_jobs.extend(user.job.clone());
                }
            }
        }
        Some(Self {
            volume,
            node: volume.node.as_ref()?,
            seen,
            stale_jobs: Ref::distinct(stale_jobs),
        })
    }

    /// Paths that agree in this are broken by one fault of their file system.
    pub fn fault_key(&self) -> (&'a Ref, &'a str, String) {
        let is_own = self.seen.fault == Some(MountFault::PathGone)
            || self.is_stale()
            || self.seen.mount_point.is_empty();
        let place = if is_own {
            &self.seen.path
        } else {
            &self.seen.mount_point
        };
        (self.node, place, self.how_broken())
    }

    fn is_stale(&self) -> bool {
        !self.stale_jobs.is_empty()
    }

    fn is_only_read_only(&self) -> bool {
        !self.seen.state.is_broken() && !self.is_stale()
    }

    /// A static volume that nobody needs may well be on a file system that was always read-only.
    pub fn severity(&self) -> Severity {
        if self.volume.is_needed {
            Severity::Critical
        } else if self.is_only_read_only() && !self.volume.counts_for_verdict() {
            Severity::Info
        } else {
            Severity::Warning
        }
    }

    /// Completes the sentence "The path ...".
    fn how_broken(&self) -> String {
        match (self.seen.fault, self.seen.state) {
            _ if self.is_stale() => {
                "was mounted over or made again, and a task still has the old folder".into()
            }
            (Some(fault), _) => fault.to_string(),
            (None, MountState::Hung) => "hangs".into(),
            (None, MountState::Failing) => "answers with an error".into(),
            (None, _) => "is read-only, though the volume is not".into(),
        }
    }

    pub fn summary(&self) -> Sentence {
        say!(
            "The path of host volume {} {}.",
            self.volume.describe(),
            self.how_broken()
        )
    }

    fn detail(&self, text: &str) -> Sentence {
        Sentence::detail_of(&self.volume.this, text)
    }

    pub fn evidence(&self, context: &Context) -> Evidence {
        let hosts = &context.index.hosts;
        let is_fresh = hosts.fresh(self.node).is_some();
        let verb = if is_fresh { "sees" } else { "last saw" };
        let text = say!(
            "The probe on {} {} that {} {}.",
            self.node,
            verb,
            self.detail(&self.seen.path),
            self.how_broken()
        );
        let evidence = Evidence::new(text)
            .quoting(&self.volume.this, self.seen.error.as_ref())
            .about([self.node])
            .about(&self.volume.allocations)
            .about(&self.volume.jobs);
        match hosts.get(self.node) {
            Some(host) if !is_fresh => evidence.at(host.heard_at),
            _ => evidence,
        }
    }

    /// No step replaces an allocation, because Nomad may start the next one on another node's
    /// volume of the same name.
    pub fn remedies(&self, context: &Context) -> Vec<Remedy> {
        let host = by_hand::describe_host(context.state, self.node);
        let text = say!("On {}, read what the kernel says.", host.clone());
        let kernel_log = Remedy::command(text, "sudo dmesg -T | tail -n 40".into());
        let mut steps = Vec::new();
        match self.seen.fault {
            Some(MountFault::PathGone | MountFault::FolderDeleted) => {
                steps.extend(stop_writers(
                    &[self.volume],
                    "because what it writes there may not be kept.",
                ));
                let text = "On {}, put {} back: mount its disk, or restore the folder from a backup. A new folder would start empty.";
                steps.push(Remedy::advice(say!(
                    text,
                    host,
                    self.detail(&self.seen.path)
                )));
                steps.push(Remedy::advice(self.how_to_remove()));
            }
            Some(MountFault::Unmounted) => {
                steps.extend(stop_writers(
                    &[self.volume],
                    "in case it writes to the disk beneath.",
                ));
                let text = "On {}, mount it again. Until then a task that starts gets an empty folder of the disk beneath.";
                steps.push(self.on_mount_point(say!(text, host), "sudo mount"));
                steps.push(kernel_log);
                steps.push(Remedy::advice(
                    "If the data was moved on purpose, restart the probe there.",
                ));
            }
            _ if self.is_stale() => {
                for job in &self.stale_jobs {
                    let text = say!("Stop {}, because its task has the old folder.", job);
                    steps.push(Remedy::action(text, Action::StopJob, job));
                }
                let text = "If the file system was mounted late, what the task wrote lies beneath it. On {}, bind the parent \
                            file system somewhere else with mount --bind, and save those files from there.";
                steps.push(Remedy::advice(say!(text, host)));
                let text = "Start the tasks that use it again. A task gets the present folder when it starts.";
                steps.push(Remedy::advice(text));
            }
            Some(MountFault::DeviceGone) => {
                let text =
                    "Attach its disk again and mount it. Then restart the tasks that use it.";
                steps.extend([kernel_log, Remedy::advice(text)]);
            }
            Some(MountFault::Refused) => {
                let text = "See whether its server has evicted this host, or has changed its export or its key.";
                steps.extend([kernel_log, Remedy::advice(text)]);
            }
            _ if self.seen.state == MountState::Hung => {
                let text = "Get its server, its disk or its FUSE daemon to answer again.";
                steps.extend([kernel_log, Remedy::advice(text)]);
            }
            _ if self.is_only_read_only() => {
                let text = "If the kernel found errors, stop the jobs that use the file system, unmount it and check it with fsck.";
                steps.extend([kernel_log, Remedy::advice(text)]);
                let text = "If it found none, make the file system writable again.";
                steps.push(self.on_mount_point(text.into(), "sudo mount -o remount,rw"));
                if self.volume.kind == HostVolumeKind::Static {
                    let text = "If it is meant to be read-only, say so in its host_volume block in the agent's configuration.";
                    steps.push(Remedy::advice(text).with_snippet("read_only = true"));
                }
            }
            _ => {
                steps.push(kernel_log);
                steps.extend(stop_writers(
                    &[self.volume],
                    "so that its file system can be unmounted.",
                ));
                let text = "Unmount the file system. Check it with fsck if it is on a disk, and mount it again.";
                steps.push(Remedy::advice(text));
            }
        }
        steps
    }

    fn on_mount_point(&self, text: Sentence, command: &str) -> Remedy {
        Remedy::command(text, command.into())
            .with_argument(&self.seen.mount_point)
            .with_target(&self.volume.this)
    }

    fn how_to_remove(&self) -> &'static str {
        match self.volume.kind {
            HostVolumeKind::Static => {
                "If it is no longer wanted, take its host_volume block out of the agent's configuration. The agent will not start without the path."
            }
            HostVolumeKind::Dynamic => "If it is no longer wanted, delete the volume in Nomad.",
        }
    }
}
