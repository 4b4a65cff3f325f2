//! A job in Nomad's JSON, with the defaults that Nomad fills in when a job is submitted.

use std::collections::BTreeSet;

use domain::facts::{Cluster, Job, JobFile, JobKind, UnmountableTask};
use domain::{Facts, Key};
use serde::Deserialize;
use serde_json::{Value, json};

use super::changes::{self, items};
use crate::nomad::wire;

/// Every allocation's volumes are looked up, so a wild count must not get that far.
const MOST_REQUESTS: usize = 50_000;
/// The drivers that come with Nomad and mount nothing. Nomad's API does not tell this of a driver.
const CANNOT_MOUNT: [&str; 3] = ["raw_exec", "qemu", "mock_driver"];

pub struct ParsedJob {
    json: Value,
    pub fact: Job,
}

impl ParsedJob {
    pub fn new(mut json: Value, default_namespace: &str, facts: &Facts) -> Result<Self, String> {
        let groups = items(&json["TaskGroups"]);
        if groups.is_empty() || !groups.iter().all(Value::is_object) {
            return Err(
                "This is no job, or one without a group. In JSON a job has `ID` and `TaskGroups`."
                    .into(),
            );
        }
        if let (Some(region), Some(watched)) = (json["Region"].as_str(), &facts.cluster.region)
            && !["", "global", watched.as_str()].contains(&region)
        {
            return Err(format!(
                "The job is for region {region}, and this is {watched}."
            ));
        }
        fill_in_defaults(&mut json, default_namespace, facts);

        let read = wire::Job::deserialize(&json)
            .map_err(|error| format!("The job cannot be read: {error}."))?;
        if read.kind == JobKind::Unrecognised {
            return Err("The job's type is none of service, batch, system and sysbatch.".into());
        }
        let fact = Job {
            key: Key::new(
                json["Namespace"].as_str().unwrap_or(default_namespace),
                &read.id,
            ),
            kind: read.kind,
            stopped: json["Stop"] == true,
            spec: Some(read.to_spec().into()),
            ..Job::default()
        };
        let mut requests = 0_usize;
        for group in fact.groups() {
            let each = (group.volumes.len() + group.host_volumes.len()).max(1);
            requests = requests.saturating_add(group.count.saturating_mul(each));
        }
        if requests > MOST_REQUESTS {
            return Err(format!(
                "The job's allocations would ask for more than {MOST_REQUESTS} volumes."
            ));
        }
        Ok(Self { json, fact })
    }

    /// `running` is the job of that ID that Nomad has, or `null`.
    pub fn into_file(self, running: &Value, cluster: &Cluster) -> JobFile {
        let mut changed_groups = BTreeSet::new();
        let mut unmountable = Vec::new();
        for group in items(&self.json["TaskGroups"]) {
            if changes::replaces_allocations(&self.json, group, running, cluster) {
                changed_groups.insert(text(&group["Name"]));
            }
            unmountable.extend(unmountable_tasks(group));
        }
        JobFile {
            job: self.fact,
            changed_groups,
            unmountable,
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn fill_in_defaults(job: &mut Value, namespace: &str, facts: &Facts) {
    let mut defaults = vec![
        ("ID", job["Name"].clone()),
        ("Namespace", json!(namespace)),
        ("Type", json!("service")),
        ("Datacenters", json!(["*"])),
    ];
    // In Nomad Enterprise a namespace can have another default pool, so any pool may do there.
    let is_enterprise = facts
        .cluster
        .version
        .as_ref()
        .is_some_and(|it| it.contains("+ent"));
    if !is_enterprise && facts.nodes.values().any(|node| !node.pool.is_empty()) {
        defaults.push(("NodePool", json!("default")));
    }
    for (field, default) in defaults {
        if changes::is_blank(&job[field]) {
            job[field] = default;
        }
    }

    let canaries = job["Update"]["Canary"].clone();
    for group in job["TaskGroups"].as_array_mut().into_iter().flatten() {
        if group["Count"].is_null() {
            group["Count"] = json!(group["Scaling"]["Min"].as_u64().unwrap_or(1));
        }
        if group["Update"]["Canary"].is_null() {
            group["Update"] = json!({"Canary": canaries});
        }
    }
}

/// Nomad fails a task whose driver cannot make its `volume_mount`, and a group with a CSI volume
/// in which no task's driver could.
fn unmountable_tasks(group: &Value) -> Vec<UnmountableTask> {
    let cannot_mount = |task: &Value| CANNOT_MOUNT.iter().any(|driver| task["Driver"] == *driver);
    let tasks = items(&group["Tasks"]);
    let has_csi = group["Volumes"]
        .as_object()
        .is_some_and(|all| all.values().any(|it| it["Type"] == "csi"));
    let fails_as_a_group = has_csi && tasks.iter().all(cannot_mount);

    let mut unmountable = Vec::new();
    for task in tasks {
        if cannot_mount(task) && (fails_as_a_group || !items(&task["VolumeMounts"]).is_empty()) {
            unmountable.push(UnmountableTask {
                group: text(&group["Name"]),
                task: text(&task["Name"]),
                driver: text(&task["Driver"]),
            });
        }
    }
    unmountable
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(group: Value) -> Result<ParsedJob, String> {
        let job = json!({"Name": "db", "Update": {"Canary": 2}, "TaskGroups": [group]});
        ParsedJob::new(job, "team", &Facts::default())
    }

    #[test]
    fn a_job_gets_nomads_defaults() {
        let job = parse(json!({"Name": "g", "Volumes": {"v": {"Type": "csi"}}}))
            .unwrap()
            .fact;
        assert_eq!(job.key, Key::new("team", "db"));
        assert_eq!((job.groups()[0].count, job.groups()[0].canaries), (1, 2));
    }

    #[test]
    fn nonsense_is_refused() {
        for group in [
            json!(1),
            json!({"Count": -1}),
            json!({"Tasks": 1}),
            json!({"Count": u64::MAX, "Volumes": {"v": {"Type": "csi"}}}),
        ] {
            assert!(parse(group.clone()).is_err(), "{group}");
        }
    }

    #[test]
    fn a_driver_that_cannot_mount_counts_only_where_it_would_have_to() {
        let (raw, exec) = (json!({"Driver": "raw_exec"}), json!({"Driver": "exec"}));
        let mounting = json!({"Driver": "raw_exec", "VolumeMounts": [{}]});
        for (kind, tasks, expected) in [
            ("csi", json!([raw]), 1),
            ("csi", json!([raw, exec]), 0),
            ("csi", json!([mounting, exec]), 1),
            ("host", json!([raw]), 0),
            ("host", json!([mounting]), 1),
        ] {
            let group = json!({"Volumes": {"v": {"Type": kind}}, "Tasks": tasks});
            assert_eq!(unmountable_tasks(&group).len(), expected, "{group}");
        }
    }
}
