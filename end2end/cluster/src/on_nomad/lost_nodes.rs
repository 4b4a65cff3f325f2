//! Nodes that die. One outage counts as one cause on the overview, in alerts, in the metrics and in
//! `check`.

use std::time::Duration;

use lab::Receiver;

use crate::support::*;

#[test]
fn nodes_that_die_one_after_another_are_one_card_one_message_and_one_paragraph() -> Result<()> {
    let lab = Cluster::synthetic(&[])?;
    let receiver = Receiver::start()?;
    lab::large_cluster::fill(&lab, 6)?;
    let failing =
        ["node-001", "node-002", "node-003", "node-004"].map(|name| lab.node_id(name).unwrap());
    for node in &failing {
        lab.synthetic
            .update_node(node, &json!({"NodeClass": "spot"}))?;
    }
    let env = TestEnv::with_flags(lab, &["--grace", "1s", "--webhook", &receiver.url])?;
    env.await_healthy()?;

    for (number, node) in failing.iter().enumerate() {
        if number > 0 {
            // An unrelated cause would be alerted on after five seconds.
            holds_for(Duration::from_secs(6), || expect_alerts(&receiver, 0))?;
        }
        env.lab.synthetic.set_status(node, "down")?;
        let root = env.await_finding("node-down", node)?;
        env.get_until("findings?per_page=1000", |page| {
            pluck(&page["items"], "caused_by").contains(&text(&root["id"]))
        })?;
    }
    let headline = [
        "4 nodes are down or cut off",
        "All are in datacenter dc1 and class spot",
    ];
    let message = await_alert(&receiver, 1)?;
    assert_mentions(&message["summary"], &headline);
    assert_mentions(&message["impact"], &["40 claims cannot be released"]);

    assert_eq!(env.get("summary")?["root_causes"], 1);
    let overview = env.page("/")?;
    assert_eq!(overview.matches(r#"aria-label="node-down on"#).count(), 1);
    assert!(!overview.contains(r#"data-key="claim-stale:"#));
    let metrics = env.metrics()?;
    let causes: Vec<_> = metrics
        .lines()
        .filter(|line| line.starts_with("csiwatch_root_causes{"))
        .collect();
    assert_eq!(
        causes,
        [r#"csiwatch_root_causes{code="node-down",severity="critical"} 1"#]
    );
    let check = env.check_without_memory(&["--grace", "1s"])?.out;
    assert_mentions(&check, &["1 root cause.", headline[0], headline[1]]);
    assert!(check.lines().count() < 40, "{check}");
    assert_eq!(receiver.accepted().len(), 1);
    Ok(())
}

#[test]
fn a_dead_node_that_held_nothing_raises_nothing() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab
        .synthetic
        .set_status(&env.lab.node_id("n2")?, "down")?;
    env.get_until("plugins/disk", |plugin| plugin["nodes"]["expected"] == 1)?;
    let check = env.run_csiwatch(&["check", "--json", "--grace", "0s"])?;
    assert_eq!(check.code, 0, "{}", check.out);
    assert!(!pluck(&check.json()["findings"], "code").contains(&"node-down"));
    Ok(())
}
