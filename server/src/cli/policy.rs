//! The least ACL policies that csiwatch works with.

use std::process::ExitCode;

use crate::terminal::paint;

#[derive(clap::Args)]
pub struct Policy {
    /// Print the policy for someone who may also take every action
    #[arg(long)]
    operator: bool,
    /// Add the right to read logs, so that a finding can quote why a plugin died
    #[arg(long)]
    logs: bool,
    /// Add that, and the right to read the leader's log, which says why a release fails
    #[arg(long)]
    leader_log: bool,
}

impl Policy {
    pub fn run(self) -> ExitCode {
        let least = if self.operator {
            include_str!("policy-operator.hcl")
        } else {
            include_str!("policy-watcher.hcl")
        };
        let logs = if self.logs || self.leader_log {
            r#", "read-logs""#
        } else {
            ""
        };
        let agent = if self.leader_log {
            "\nagent {\n  policy = \"read\" # the leader's log\n}"
        } else {
            ""
        };
        let policy = least.replace(r#""read-job""#, &format!(r#""read-job"{logs}"#)) + agent;
        paint::print(policy.trim_end());
        ExitCode::SUCCESS
    }
}
