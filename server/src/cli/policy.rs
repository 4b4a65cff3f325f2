//! `csiwatch policy`: prints the least ACL policy that csiwatch works with.

use std::process::ExitCode;

use crate::terminal::paint;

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
}

impl Policy {
    pub fn run(self) -> ExitCode {
        let mut policy = if self.operator {
            include_str!("policy-operator.hcl").to_owned()
        } else if self.snapshots {
            include_str!("policy-snapshots.hcl").to_owned()
        } else {
            include_str!("policy-watcher.hcl").to_owned()
        };
        if self.logs || self.leader_log {
            policy = policy.replace(r#""read-job""#, r#""read-job", "read-logs""#);
        }
        if self.leader_log {
            policy += "\nagent {\n  policy = \"read\" # the leader's log\n}";
        }
        paint::print(policy.trim_end());
        ExitCode::SUCCESS
    }
}
