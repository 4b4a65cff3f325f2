//! csiwatch with its own clock set wrong, by libfaketime.

use std::fs;

use crate::world::*;

/// Returns the world, the holder of `data`, and a way to set csiwatch's clock off by so many seconds.
fn with_settable_clock() -> Result<(World, Value, impl Fn(i64) -> Result<()>)> {
    let (mut world, holder) = World::with_database(false)?;
    let file = world.lab.folder().join("faketime").display().to_string();
    fs::write(&file, "+0")?;
    let library = std::env::var("FAKETIME_LIBRARY").expect("end2end/run sets FAKETIME_LIBRARY");
    let environment = [
        ("NOMAD_ADDR", &*world.proxy.url),
        ("LD_PRELOAD", &library),
        ("FAKETIME_TIMESTAMP_FILE", &file),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    world.csiwatch = Csiwatch::start(&["serve"], &environment)?;
    world.all_well()?;
    Ok((world, holder, move |seconds: i64| {
        Ok(fs::write(&file, format!("{seconds:+}"))?)
    }))
}

#[test]
fn a_clock_that_is_set_back_is_shown_and_keeps_no_old_view_green() -> Result<()> {
    let (world, _, set_clock) = with_settable_clock()?;
    set_clock(-600)?;
    wait_until("the notice", || {
        Ok(world
            .csiwatch
            .api
            .fetch("/")?
            .body
            .contains("is 10 min behind Nomad"))
    })?;
    assert_eq!(world.get("summary")?["health"], "healthy");
    set_clock(-1_200)?;
    world.lab.power_off("server")?;
    wait_until("the status", || {
        Ok(world
            .csiwatch
            .api
            .fetch("/status")?
            .body
            .contains("<title>Storage health is unknown"))
    })
}

#[test]
fn check_judges_by_nomads_time() -> Result<()> {
    let (world, holder, set_clock) = with_settable_clock()?;
    set_clock(600)?;
    world.lab.stop("db", false)?;
    world.lab.fleet.hang(&holder)?;
    let stopping = world.run(&["check"])?;
    assert_eq!(stopping.code, 0, "{}", stopping.out);
    assert_mentions(stopping.out, &["is 10 min ahead of Nomad's"]);

    set_clock(-600)?;
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    wait_until("the dead claim", || {
        Ok(world.run(&["check", "--grace", "3s"])?.code == 2)
    })
}
