use crate::world::*;

const NODES: [&str; 3] = ["n1", "n2", "n3"];

#[test]
fn after_random_churn_with_the_stream_cut_the_watcher_holds_what_a_fresh_read_gives() -> Result<()>
{
    let world = World::with_nodes(&NODES)?;
    let (lab, mut random) = (&world.lab, fastrand::Rng::with_seed(8));
    lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    let mut done = 0;
    for step in 0..90 {
        let (number, node) = (
            random.u8(..4),
            lab.node_id(NODES[random.usize(..NODES.len())])?,
        );
        let (job, volume) = (format!("job-{number}"), format!("volume-{number}"));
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
            5 => lab.submit(&versioned(Job::plugin("disk-nodes", "disk", "node"))),
            6 | 7 => lab.fleet.tend(&job).and(lab.fleet.tend("disk-nodes")),
            8 => lab
                .fleet
                .report(alloc, "failed", &[("Terminated", "Exit Code: 1")]),
            9 => lab.fleet.collect(std::slice::from_ref(alloc)),
            10 => lab
                .nomad
                .delete(&format!("/v1/job/{job}?purge={}", random.bool()))
                .map(drop),
            11 => lab
                .fleet
                .set_status(&node, ["ready", "ready", "down"][random.usize(..3)]),
            _ => world.proxy.set(
                random
                    .bool()
                    .then(|| Effect::Answer(500, "cut".into()).on("/event/stream")),
            ),
        };
        done += usize::from(result.is_ok());
    }
    assert!(done > 60, "{done}");
    world.proxy.set([])?;

    let file = lab.folder().join("fresh.json");
    wait_for("the same facts and report", || {
        ensure!(world.run(&["snapshot", &file.display().to_string()])?.code == 0);
        let (fresh, watched): (Value, _) = (
            serde_json::from_slice(&std::fs::read(&file)?)?,
            world.get("snapshot")?,
        );
        for part in ["nodes", "jobs", "evaluations", "plugins", "volumes", "gaps"] {
            ensure!(
                fresh["facts"][part] == watched["facts"][part],
                "{}\n{}",
                fresh["facts"][part],
                watched["facts"][part]
            );
        }
        let checked = world.run(&["check", "--json"])?.json();
        let watched =
            |list: &str| anyhow::Ok(world.get(&format!("{list}?per_page=1000"))?["items"].clone());
        ensure!(
            each(&checked["findings"], "summary") == each(&watched("findings")?, "summary"),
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
                plugin["nodes"] == world.get(&format!("plugins/{}", text(&plugin["id"])))?["nodes"],
                "{plugin}"
            );
        }
        Ok(())
    })
}
