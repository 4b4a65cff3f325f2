//! The watcher keeps up with random changes to the cluster.

use crate::support::*;

const NODES: [&str; 3] = ["n1", "n2", "n3"];

#[test]
fn after_random_churn_with_the_stream_cut_the_watcher_holds_what_a_fresh_read_gives() -> Result<()>
{
    let env = TestEnv::with_nodes(&NODES)?;
    let lab = &env.lab;
    let mut random = fastrand::Rng::with_seed(8);
    lab.run(&Job::disk_nodes())?;
    let mut done = 0;
    for step in 0..90 {
        let number = random.u8(..4);
        let node = lab.node_id(NODES[random.usize(..NODES.len())])?;
        let job = format!("job-{number}");
        let volume = format!("volume-{number}");
        let all = lab.nomad.list("/v1/allocations")?;
        let alloc = &all[random.usize(..) % all.len().max(1)..]
            .first()
            .cloned()
            .unwrap_or_default();
        let versioned = |job: Job| Job {
            task: json!({"Env": {"STEP": step.to_string()}}),
            ..job
        };
        // Nomad refuses some of these, which is churn too.
        let result = match random.u8(..14) {
            0 => lab.register(&Volume::new(&volume, "disk")),
            1 => lab
                .nomad
                .delete(&format!("/v1/volume/csi/{volume}?force=true"))
                .map(drop),
            2 | 3 => lab.submit(&versioned(Job::consumer(&job, &volume))),
            4 => lab.submit(&versioned(Job {
                id: job,
                ..Job::default()
            })),
            5 => lab.submit(&versioned(Job::disk_nodes())),
            6 | 7 => lab
                .synthetic
                .sync_allocs(&job)
                .and(lab.synthetic.sync_allocs("disk-nodes")),
            8 => lab
                .synthetic
                .report(alloc, "failed", &[("Terminated", "Exit Code: 1")]),
            9 => lab.synthetic.collect(std::slice::from_ref(alloc)),
            10 => lab
                .nomad
                .delete(&format!("/v1/job/{job}?purge={}", random.bool()))
                .map(drop),
            11 => lab
                .synthetic
                .set_status(&node, ["ready", "ready", "down"][random.usize(..3)]),
            _ if random.bool() => env
                .proxy
                .set([Effect::Answer(500, "cut".into()).on("/event/stream")]),
            _ => env.proxy.set([]),
        };
        done += usize::from(result.is_ok());
    }
    assert!(done > 60, "{done}");
    env.proxy.set([])?;

    let file = lab.folder().join("fresh.json");
    wait_for("the same facts and report", || {
        ensure!(
            env.run_csiwatch(&["snapshot", &file.display().to_string()])?
                .code
                == 0
        );
        let (fresh, watched): (Value, _) = (
            serde_json::from_slice(&std::fs::read(&file)?)?,
            env.get("snapshot")?,
        );
        for part in ["nodes", "jobs", "evaluations", "plugins", "volumes", "gaps"] {
            ensure!(
                fresh["facts"][part] == watched["facts"][part],
                "{}\n{}",
                fresh["facts"][part],
                watched["facts"][part]
            );
        }
        let checked = env.run_csiwatch(&["check", "--json"])?.json();
        let watched =
            |list: &str| anyhow::Ok(env.get(&format!("{list}?per_page=1000"))?["items"].clone());
        ensure!(
            pluck(&checked["findings"], "summary") == pluck(&watched("findings")?, "summary"),
            "{}",
            checked["findings"]
        );
        ensure!(
            checked["volumes"] == watched("volumes")?,
            "{}\n{}",
            checked["volumes"],
            watched("volumes")?
        );
        for plugin in checked["plugins"].as_array().unwrap() {
            ensure!(
                plugin["nodes"] == env.get(&format!("plugins/{}", text(&plugin["id"])))?["nodes"],
                "{plugin}"
            );
        }
        Ok(())
    })
}
