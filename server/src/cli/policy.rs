//! The least ACL policies that csiwatch works with.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Policy {
    /// Print the policy for someone who may also take every action
    #[arg(long)]
    operator: bool,
}

impl Policy {
    pub fn run(self) -> ExitCode {
        let policy =
            if self.operator { include_str!("policy-operator.hcl") } else { include_str!("policy-watcher.hcl") };
        super::paint::print(policy.trim_end());
        ExitCode::SUCCESS
    }
}
