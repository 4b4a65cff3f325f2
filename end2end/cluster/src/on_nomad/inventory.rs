//! Volumes as an inventory, and those that have left Nomad.

use crate::support::*;

#[test]
fn a_volume_that_left_by_other_hands_is_found_and_restored_unless_a_secret_was_masked() -> Result<()>
{
    let (mut env, _) = TestEnv::with_database()?;
    let named = Volume::new("orders", "disk")
        .with(json!({"Name": "Orders primary", "Context": {"share": "/a"}}));
    env.lab.register(&named)?;
    env.lab.register(
        &Volume::new("vault", "disk").with(json!({"Context": {"password": "hunter2"}})),
    )?;
    let found = env.get_until("volumes?q=primary&min_unclaimed=1s", |page| {
        pluck(&page["items"], "id") == ["orders"]
    })?;
    assert_eq!(found["items"][0]["volume_name"], "Orders primary");
    assert_eq!(
        env.csiwatch
            .api
            .fetch("/api/v1/volumes?min_size=big")?
            .status,
        400
    );
    wait_until("its spec to be kept", || {
        Ok(env.stored_text()?.contains("ext-default-vault"))
    })?;

    env.lab.nomad.delete("/v1/volume/csi/vault")?;
    env.get_until("saved/volumes", |page| {
        pluck(&page["items"], "id") == ["vault"]
    })?;
    assert_mentions(
        env.blockers_text("restore-volume", "vault")?,
        &["spec-incomplete"],
    );
    assert_mentions(
        env.page("/api/v1/saved/volumes/default/vault")?,
        &["Fill in", "[masked]"],
    );
    assert!(!env.stored_text()?.contains("hunter2"));

    env.csiwatch.terminate()?;
    env.lab.nomad.delete("/v1/volume/csi/orders")?;
    env.csiwatch.restart()?;
    let hits = env.get_until("search?q=primary", |page| {
        pluck(&page["items"], "id") == ["orders"]
    })?;
    let page = env.csiwatch.api.fetch(text(&hits["items"][0]["path"]))?;
    assert_eq!(page.status, 200);
    assert_mentions(
        page.body,
        &["removed by other hands", "ext-default-orders", "Timeline"],
    );
    let restored = env.run_action("restore-volume", "orders", &[])?;
    assert_eq!(
        pluck(&restored["acknowledgements"], "code"),
        ["disk-is-detached"]
    );
    let back = env.lab.nomad.get("/v1/volume/csi/orders")?;
    assert_eq!(
        (text(&back["Name"]), &back["Context"]),
        ("Orders primary", &json!({"share": "/a"}))
    );
    assert_eq!(pluck(&env.get("saved/volumes")?["items"], "id"), ["vault"]);
    Ok(())
}
