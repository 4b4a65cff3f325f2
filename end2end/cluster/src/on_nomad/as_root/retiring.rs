//! "Safe to delete?", and the provider's disks that no volume names.

use lab::{Capability, FileSystem, MIB};

use super::run_all;
use crate::support::*;

const DELETE: &str = "nomad volume delete -namespace default db";

/// Waits until the volume's page has these words, and checks that it shows Nomad's command exactly
/// when it should.
fn await_answer(env: &TestEnv, words: &str, is_safe: bool) -> Result<()> {
    wait_for(words, || {
        let page = env.page("/volumes/default/db")?;
        let (_, card) = page.split_once("Safe to delete?").unwrap_or_default();
        ensure!(
            card.contains(words) && card.contains(DELETE) == is_safe,
            "{card}"
        );
        Ok(())
    })
}

#[test]
fn a_disk_is_safe_to_delete_only_once_nothing_needs_it_and_is_listed_while_no_volume_names_it()
-> Result<()> {
    let env = TestEnv::with_flags(
        Cluster::real(&["n1"])?,
        &["--grace", "1s", "--provider-interval", "2s"],
    )?;
    let (lab, provider) = (&env.lab, env.lab.provider("disk"));
    provider.offer(&Capability::ALL)?;
    provider.create_disk("stray", 48 * MIB)?;
    run_all(
        lab,
        &[
            Job::disk_nodes().mounting(FileSystem::Ext4),
            Job::disk_controller(),
        ],
    )?;
    let await_listed = |ids: &[&str]| {
        env.get_until("unregistered-disks", |page| {
            pluck(&page["items"], "external_id") == ids
        })
    };
    let listed = await_listed(&["ext-stray"])?;
    assert_eq!(
        (
            &listed["items"][0]["capacity_bytes"],
            &listed["items"][0]["was"]
        ),
        (&json!(48 * MIB), &Value::Null)
    );
    assert_mentions(&listed["note"], &["Other clusters"]);

    lab.create(&Volume::new("db", "disk"), 32 * MIB)?;
    lab.run(&Job::consumer("db", "db"))?;
    await_answer(&env, "is still in use by", false)?;
    lab.stop("db", false)?;
    await_answer(&env, "when it runs again", false)?;
    lab.register(
        &Volume::new("twin", "disk")
            .in_namespace("prod")
            .with(json!({"ExternalID": "ext-db"})),
    )?;
    lab.stop("db", true)?;
    await_answer(&env, "would lose its data too", false)?;
    provider.hold_snapshots()?;
    provider.take_snapshot("ext-db", "by-hand")?;
    await_answer(&env, "is not ready", false)?;
    env.run_nomad("nomad volume deregister -namespace prod twin")?;
    provider.release_snapshots()?;
    await_answer(&env, "It has 1 volume snapshot", true)?;
    await_listed(&["ext-stray"])?;

    lab.create(&Volume::new("old", "disk"), 32 * MIB)?;
    env.run_action("force-deregister-volume", "old", &[])?;
    let listed = await_listed(&["ext-old", "ext-stray"])?;
    assert_eq!(listed["items"][0]["was"]["id"], "old");
    assert_mentions(
        env.page("/unregistered-disks")?,
        &[
            "Other clusters",
            "ext-stray",
            "48.0 MiB",
            "/volumes/default/old",
        ],
    );

    env.run_nomad(DELETE)?;
    env.get_until("saved/volumes?q=db", |page| {
        pluck(&page["items"], "disk").contains(&"deleted")
    })?;
    await_listed(&["ext-old", "ext-stray"])?;
    assert!(
        env.proxy
            .writes()
            .iter()
            .all(|call| !call.contains("/delete"))
    );

    // While the volumes cannot be read, any disk may have one.
    env.proxy
        .set([Effect::Answer(500, "broken".into()).on("GET /v1/volumes?")])?;
    lab.create(&Volume::new("new", "disk"), 32 * MIB)?;
    assert_mentions(&await_listed(&[])?["gaps"], &["cannot tell"]);
    Ok(())
}

#[test]
fn a_token_for_some_namespaces_cannot_tell_that_a_disk_is_unused() -> Result<()> {
    for (namespace, reads_all) in [("*", true), ("default", false)] {
        let lab = Cluster::start(Options {
            acl: true,
            ..Options::default()
        })?;
        lab.synthetic.add_nodes(&["n1"])?;
        lab.run(&Job::disk_nodes())?;
        lab.register(&Volume::new("db", "disk"))?;
        let rules = policy(&[])?.replace("namespace \"*\"", &format!("namespace {namespace:?}"));
        let (token, management) = (
            lab.token_with(&rules)?,
            lab.token.clone().unwrap_or_default(),
        );
        let mut env = TestEnv::watching_as(lab, &token, "1s")?;
        env.csiwatch.api = env.csiwatch.api.with_header("x-nomad-token", &management);
        env.await_healthy()?;
        let words = if reads_all {
            "gone for good"
        } else {
            "may not read every namespace"
        };
        wait_for(words, || {
            let page = env.page("/volumes/default/db")?;
            ensure!(page.contains(words), "{page}");
            Ok(())
        })?;
        let gaps = env.get("unregistered-disks")?["gaps"].to_string();
        assert_eq!(gaps.contains("every namespace"), !reads_all, "{gaps}");
    }
    Ok(())
}
