//! Timelines, across restarts and past the retention period.

use crate::support::*;

/// Waits until the object's timeline has the awaited words, and returns its lines, oldest first.
fn timeline(env: &TestEnv, object: &str, awaited: &str) -> Result<Vec<String>> {
    let page = env.get_until(&format!("history/{object}?per_page=1000"), |page| {
        page.to_string().contains(awaited)
    })?;
    Ok(pluck(&page["items"], "text")
        .into_iter()
        .rev()
        .map(String::from)
        .collect())
}

#[track_caller]
fn assert_in_order(lines: &[String], wanted: &[&str]) {
    let mut rest = lines.iter();
    for words in wanted {
        assert!(
            rest.any(|line| line.contains(words)),
            "{words:?} is not in its place in {lines:#?}"
        );
    }
}

#[test]
fn a_timeline_outlives_nomads_memory_and_a_restart_and_shows_the_gap() -> Result<()> {
    let (mut env, holder) = TestEnv::with_database()?;
    let held = format!("allocation {} of db on n1", &text(&holder["ID"])[..8]);
    timeline(&env, "volumes/default/data", &held)?;
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    timeline(&env, "volumes/default/data", "claim-stale")?;
    env.csiwatch.kill();
    env.lab.synthetic.collect(&[holder])?;
    env.csiwatch.restart()?;
    timeline(&env, "volumes/default/data", "claim-orphaned")?;
    env.run_action("force-deregister-volume", "data", &[])?;

    let of_volume = timeline(&env, "volumes/default/data", "No longer found")?;
    let taken = format!("write claim was taken by {held}");
    let released = format!("{held} is gone.");
    assert_in_order(
        &of_volume,
        &[
            &taken,
            "down.",
            "not watching",
            "claim-orphaned:",
            "force-deregister-volume by",
            &released,
        ],
    );
    assert_eq!(
        of_volume
            .iter()
            .filter(|line| line.contains(&taken))
            .count(),
        1,
        "a restart repeats nothing"
    );
    let of_node = timeline(
        &env,
        &format!("nodes/{}", env.lab.node_id("n1")?),
        "is gone.",
    )?;
    assert_in_order(
        &of_node,
        &[
            "claim on data was taken by",
            "Changed to degraded.",
            &released,
        ],
    );
    assert_eq!(
        env.csiwatch
            .api
            .fetch("/api/v1/history/plugins/typo")?
            .status,
        404
    );
    Ok(())
}

#[test]
fn retention_prunes_history_and_never_the_audit_log_or_a_saved_spec() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    env.lab.register(&Volume::new("spare", "disk"))?;
    env.csiwatch = Csiwatch::watch(&env.proxy.url, &["--retention", "5s"])?;
    wait_for("the first entry", || {
        env.get("history/volumes/default/spare")
    })?;
    env.run_action("force-deregister-volume", "spare", &[])?;
    let pruned = env.get_until("history/volumes/default/spare", |page| {
        !pluck(&page["items"], "kind").contains(&"health")
    })?;
    assert!(
        pluck(&pruned["items"], "kind").contains(&"action"),
        "{pruned}"
    );
    assert_eq!(env.get("audit")?["total"], 1);
    assert_eq!(
        env.csiwatch
            .api
            .fetch("/api/v1/saved/volumes/default/spare")?
            .status,
        200
    );
    assert_in_order(
        &timeline(&env, "volumes/default/data", "claim")?,
        &["write claim was taken by"],
    );
    Ok(())
}
