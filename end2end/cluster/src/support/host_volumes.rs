//! What the tests of host volumes share.

use anyhow::{Context, Result};
use lab::{HostVolume, Job, Options, pluck, text};
use serde_json::Value;

use super::TestEnv;

pub const UNAVAILABLE: &str = "host-volume-unavailable";
pub const LEFT_BEHIND: &str = "data-left-behind";
pub const UNPINNED: &str = "data-unpinned";
pub const STAYS_BEHIND: &str = "data-stays-behind";
pub const NOWHERE_TO_GO: &str = "nowhere-to-go";

/// Whether the Nomad under test is too old for dynamic host volumes.
pub fn lacks_dynamic_volumes() -> bool {
    !Options::default().has_dynamic_host_volumes()
}

impl TestEnv {
    /// Runs the job on `home`, and then adds `spare`. Returns the job's allocation once csiwatch
    /// has seen it run.
    pub fn run_beside_spare(
        &self,
        job: &Job,
        home: HostVolume,
        spare: HostVolume,
    ) -> Result<Value> {
        self.lab.add_host_volume(home)?;
        let first = self.lab.run(job)?.remove(0);
        let spare = self.lab.add_host_volume(spare)?;
        self.await_host_volume(&spare, |_| true)?;
        self.await_seen_running(&first)?;
        Ok(first)
    }

    pub fn await_seen_running(&self, alloc: &Value) -> Result<()> {
        self.get_until(&format!("allocations/{}", text(&alloc["ID"])), |seen| {
            seen["client_status"] == "running"
        })?;
        Ok(())
    }

    /// Waits until the host volume with that ID meets the condition, and returns it.
    pub fn await_host_volume(&self, id: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        self.get_until(&format!("host-volumes/{}", lab::escape(id)), holds)
    }

    /// Waits until the job runs on that node and on no other, and returns its allocation.
    pub fn await_running_on(&self, job: &str, node: &str) -> Result<Value> {
        lab::wait_for(&format!("{job} to run on {node}"), || {
            let mut running = self.lab.running(job)?;
            anyhow::ensure!(
                running.iter().all(|it| it["NodeName"] == node),
                "{running:?}"
            );
            running.pop().context("it does not run")
        })
    }

    /// The IDs of the subjects of the findings with that code, in order.
    pub fn subjects_of(&self, code: &str) -> Result<Vec<String>> {
        let mut subjects = Vec::new();
        for finding in self.findings()?.iter().filter(|it| it["code"] == code) {
            subjects.push(text(&finding["subject"]["id"]).to_owned());
        }
        subjects.sort();
        Ok(subjects)
    }

    /// Waits until the findings with that code have exactly these subjects, given in order.
    pub fn await_subjects(&self, code: &str, expected: &[&str]) -> Result<()> {
        lab::wait_for(&format!("{code} on {expected:?}"), || {
            let subjects = self.subjects_of(code)?;
            anyhow::ensure!(subjects == expected, "it is on {subjects:?}");
            Ok(())
        })
    }

    /// The part of a node's page that answers "Safe to reboot?".
    pub fn reboot_answer(&self, node: &str) -> Result<String> {
        let page = self.page(&format!("/nodes/{}", self.lab.node_id(node)?))?;
        let (_, rest) = page.split_once("Safe to reboot?").context("no answer")?;
        let (answer, _) = rest.split_once("</section>").context("it has no end")?;
        Ok(answer.into())
    }
}

/// Which of `data-stays-behind` and `nowhere-to-go` an allowed plan has.
#[track_caller]
pub fn data_cautions(plan: &Value) -> Vec<&str> {
    assert_eq!(plan["allowed"], true, "{plan}");
    let mut codes = pluck(&plan["acknowledgements"], "code");
    codes.retain(|code| *code == STAYS_BEHIND);
    if pluck(&plan["warnings"], "code").contains(&NOWHERE_TO_GO) {
        codes.push(NOWHERE_TO_GO);
    }
    codes
}

/// The finding's remedy that is that action.
#[track_caller]
pub fn remedy_by_action<'a>(finding: &'a Value, action: &str) -> &'a Value {
    let mut all = finding["remedies"].as_array().into_iter().flatten();
    all.find(|it| it["action"] == action)
        .unwrap_or_else(|| panic!("no remedy is {action}: {finding}"))
}
