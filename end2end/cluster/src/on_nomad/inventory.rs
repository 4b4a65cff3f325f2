//! Volumes as an inventory, and those that have left Nomad.

use crate::world::*;

#[test]
fn a_volume_that_left_by_other_hands_is_found_and_restored_unless_a_secret_was_masked() -> Result<()>
{
    let (mut world, _) = World::with_database(false)?;
    let named = Volume::new("orders", "disk")
        .with(json!({"Name": "Orders primary", "Context": {"share": "/a"}}));
    world.lab.register(&named)?;
    world.lab.register(
        &Volume::new("vault", "disk").with(json!({"Context": {"password": "hunter2"}})),
    )?;
    let found = world.until("volumes?q=primary&min_unclaimed=1s", |page| {
        each(&page["items"], "id") == ["orders"]
    })?;
    assert_eq!(found["items"][0]["volume_name"], "Orders primary");
    assert_eq!(
        world
            .csiwatch
            .api
            .fetch("/api/v1/volumes?min_size=big")?
            .status,
        400
    );
    wait_until("its spec to be kept", || {
        Ok(world.stored()?.contains("ext-default-vault"))
    })?;

    world.lab.nomad.delete("/v1/volume/csi/vault")?;
    world.until("saved/volumes", |page| {
        each(&page["items"], "id") == ["vault"]
    })?;
    assert_mentions(
        world.blockers("restore-volume", "vault")?,
        &["spec-incomplete"],
    );
    assert_mentions(
        world
            .csiwatch
            .api
            .fetch("/api/v1/saved/volumes/default/vault")?
            .body,
        &["Fill in", "[masked]"],
    );
    assert!(!world.stored()?.contains("hunter2"));

    world.csiwatch.terminate()?;
    world.lab.nomad.delete("/v1/volume/csi/orders")?;
    world.csiwatch.restart()?;
    let hits = world.until("search?q=primary", |page| {
        each(&page["items"], "id") == ["orders"]
    })?;
    let page = world.csiwatch.api.fetch(text(&hits["items"][0]["path"]))?;
    assert_eq!(page.status, 200);
    assert_mentions(
        page.body,
        &["removed by other hands", "ext-default-orders", "Timeline"],
    );
    let restored = world.succeed("restore-volume", "orders", &[])?;
    assert_eq!(
        each(&restored["acknowledgements"], "code"),
        ["disk-is-detached"]
    );
    let back = world.lab.nomad.get("/v1/volume/csi/orders")?;
    assert_eq!(
        (text(&back["Name"]), &back["Context"]),
        ("Orders primary", &json!({"share": "/a"}))
    );
    assert_eq!(each(&world.get("saved/volumes")?["items"], "id"), ["vault"]);
    Ok(())
}
