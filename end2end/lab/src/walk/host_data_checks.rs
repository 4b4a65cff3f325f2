//! Checks that no job runs on an empty copy of its host volume without `data-left-behind`, and that
//! no plan starts one there unasked.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::host_data::{HostData, Keeper};
use super::state::Walk;
use crate::{pluck, text};

/// Call this when csiwatch has just read all of Nomad.
pub fn check_findings(walk: &mut Walk) -> Result<()> {
    let mut findings = walk.items("findings")?;
    findings.retain(|it| it["code"] == "data-left-behind");
    for keeper in walk.hosts.data.keepers.clone() {
        let Keeper {
            home, last_host, ..
        } = keeper;
        let job = &keeper.job.id;
        let finding = findings.iter().find(|it| it["subject"]["id"] == *job);
        if keeper.is_on_empty_copy() {
            walk.count("looks at a job on an empty copy");
            ensure!(
                finding.is_some_and(
                    |it| text(&it["summary"]).contains(&format!("still in {job} on {home}"))
                ),
                "{job} runs on {last_host}, and no finding says that its data is on {home}: {finding:?}"
            );
        } else if keeper.runs {
            ensure!(
                finding.is_none(),
                "{job} is with its data on {home}: {finding:?}"
            );
        }
    }
    Ok(())
}

/// Where the jobs were when a plan was applied.
pub struct BeforePlan {
    data: HostData,
    /// The names of the nodes that Nomad was draining already.
    draining: Vec<String>,
}

impl BeforePlan {
    pub fn take(walk: &Walk) -> Result<Self> {
        let mut nodes = walk.lab.nomad.list("/v1/nodes")?;
        nodes.retain(|node| node["Drain"] == true);
        Ok(Self {
            data: walk.hosts.data.clone(),
            draining: nodes.iter().map(|it| text(&it["Name"]).into()).collect(),
        })
    }

    /// Fails if the plan started a job on an empty copy without asking.
    pub fn ensure_no_move_unasked(&self, walk: &mut Walk, plan: &Value) -> Result<()> {
        let now = walk.hosts.data.clone();
        for (before, after) in self.data.keepers.iter().zip(&now.keepers) {
            let has_moved = after.is_on_empty_copy() && after.last_host != before.last_host;
            if !has_moved || !self.is_work_of(plan, before) {
                continue;
            }
            ensure!(
                pluck(&plan["acknowledgements"], "code").contains(&"data-stays-behind"),
                "{} started {} on {}, away from its data on {}, unasked",
                plan["action"],
                after.job.id,
                after.last_host,
                after.home
            );
            walk.count("plans that asked, and moved a job from its data");
        }
        Ok(())
    }

    /// Nomad moves a job by itself during a drain. It also tries a waiting job again whenever any
    /// allocation ends, so only a plan that opens a way for such a job is to blame.
    fn is_work_of(&self, plan: &Value, keeper: &Keeper) -> bool {
        if keeper.runs {
            return !self.draining.iter().any(|node| node == keeper.last_host);
        }
        plan["action"] == "enable-node" || plan["target"]["id"] == keeper.job.id
    }
}
