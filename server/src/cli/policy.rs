//! `csiwatch policy`: prints the least ACL policy that csiwatch works with.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use crate::nomad::Connection;
use crate::terminal::paint;

/// The command also works without Nomad, so it does not wait long for it.
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Policy {
    /// Print the policy for someone who may also take every action
    #[arg(long)]
    operator: bool,
    /// Print the policy for the job that takes volume snapshots through a dashboard
    #[arg(long, conflicts_with_all = ["operator", "logs", "leader_log"])]
    snapshots: bool,
    /// Add the right to read logs, so that a finding can quote why a plugin died
    #[arg(long)]
    logs: bool,
    /// Add that, and the right to read the leader's log, which says why a release fails
    #[arg(long)]
    leader_log: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Policy {
    pub async fn run(self) -> ExitCode {
        if self.snapshots {
            paint::print(include_str!("policy-snapshots.hcl").trim_end());
            return ExitCode::SUCCESS;
        }
        let knows_host_volumes = self.ask_nomad().await.unwrap_or_else(|error| {
            paint::print_aside(paint::sanitize(&format!(
                "csiwatch: Nomad's version is unknown ({error:#}). This policy suits every version, but \
                 lacks the rights to dynamic host volumes. For Nomad 1.10 or later, run this again where \
                 it can reach Nomad."
            )));
            false
        });
        paint::print(self.text(knows_host_volumes).trim_end());
        ExitCode::SUCCESS
    }

    async fn ask_nomad(&self) -> anyhow::Result<bool> {
        let nomad = self.connection.client()?;
        let answer = tokio::time::timeout(TIMEOUT, nomad.knows_host_volume_rights()).await;
        Ok(answer.context("no answer came in time")??)
    }

    fn text(&self, knows_host_volumes: bool) -> String {
        let template = if self.operator {
            include_str!("policy-operator.hcl")
        } else {
            include_str!("policy-watcher.hcl")
        };
        let mut policy = String::new();
        for line in template.lines() {
            // Nomad rejects a policy that names a right which it does not know.
            if knows_host_volumes || !line.contains("\"host-volume-") {
                policy += line;
                policy += "\n";
            }
        }
        if self.logs || self.leader_log {
            policy = policy.replace(r#""read-job""#, r#""read-job", "read-logs""#);
        }
        if self.leader_log {
            policy += "\nagent {\n  policy = \"read\" # the leader's log\n}";
        }
        policy
    }
}
