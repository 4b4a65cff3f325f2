//! The dashboard on a data folder that is full, read-only or damaged.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::world::*;

fn mount(arguments: &[&str], disk: &Path) -> Result<()> {
    ensure!(
        Command::new("mount")
            .args(arguments)
            .arg(disk)
            .status()?
            .success()
    );
    Ok(())
}

/// With the database's holder, and the data folder.
fn on_a_small_disk() -> Result<(World, Value, PathBuf)> {
    let (mut world, holder) = World::with_database(false)?;
    // Below the lab's folder, so that the lab unmounts it.
    let disk = world.lab.folder().join("small-disk");
    fs::create_dir(&disk)?;
    mount(&["-t", "tmpfs", "-o", "size=4m", "tmpfs"], &disk)?;
    world.csiwatch = Csiwatch::watch(
        &world.proxy.url,
        &["--grace", "1s", "--data-dir", &disk.display().to_string()],
    )?;
    world.all_well()?;
    Ok((world, holder, disk))
}

/// Waits until the summary has an error with these words, or none, and holds the metrics and the pages to the same.
fn shows(world: &World, error: Option<&str>) -> Result<()> {
    world.until("summary", |it| {
        let said = it["data_folder_error"].as_str();
        it["stale"] == false
            && error.map_or(said.is_none(), |words| {
                said.is_some_and(|it| it.contains(words))
            })
    })?;
    assert_mentions(
        world.metrics()?,
        &[&format!(
            "csiwatch_data_folder_failing {}",
            u8::from(error.is_some())
        )],
    );
    for path in ["/", "/volumes/default/data", "/plugins/disk"] {
        let page = world.csiwatch.api.fetch(path)?;
        assert_eq!(
            (
                page.status,
                page.body.contains("The data folder cannot be used")
            ),
            (200, error.is_some()),
            "{path}"
        );
    }
    Ok(())
}

#[test]
fn a_full_disk_stops_actions_and_not_the_dashboard() -> Result<()> {
    let (world, holder, disk) = on_a_small_disk()?;
    assert!(fs::write(disk.join("filler"), vec![0; 8 << 20]).is_err());

    let plan = world.plan("stop-job", "db")?;
    let refused = world.apply(&plan)?;
    assert_eq!(
        (refused.status, world.proxy.writes().len()),
        (503, 0),
        "{}",
        refused.body
    );
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    world.finding("claim-stale", "data")?;
    shows(&world, Some("disk is full"))?;

    fs::remove_file(disk.join("filler"))?;
    shows(&world, None)?;
    world.succeed("stop-job", "db", &["db"]).map(drop)
}

#[test]
fn a_folder_that_is_read_only_is_read_and_one_that_is_damaged_never_reads_as_empty() -> Result<()> {
    let (mut world, holder, disk) = on_a_small_disk()?;
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    let id = world.finding("claim-stale", "data")?["id"].clone();
    assert_eq!(
        world
            .post(
                "mutes",
                json!({"finding": id, "reason": "known", "duration": "1h"})
            )?
            .status,
        200
    );
    let remembers = |world: &World| {
        world.finding_that("claim-stale", "data", |it| it["muted"]["reason"] == "known")?;
        assert_eq!(world.get("audit")?["total"], 1);
        anyhow::Ok(())
    };

    // A clean end leaves no log beside the database, and a kill does.
    for is_clean in [true, false] {
        if is_clean {
            world.csiwatch.terminate()?;
        }
        world.csiwatch.kill();
        mount(&["-o", "remount,ro"], &disk)?;
        world.csiwatch.restart()?;
        shows(&world, Some("Read-only file system"))?;
        remembers(&world)?;
        assert_eq!(
            world
                .post("plans", json!({"action": "stop-job", "id": "db"}))?
                .status,
            403
        );
        mount(&["-o", "remount,rw"], &disk)?;
        shows(&world, None)?;
    }

    world.csiwatch.terminate()?;
    let (database, backup) = (disk.join("csiwatch.db"), disk.join("backup"));
    rusqlite::Connection::open(&database)?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    fs::rename(&database, &backup)?;
    fs::write(&database, "damaged".repeat(999))?;
    world.csiwatch.restart()?;
    shows(&world, Some("not a database"))?;
    for path in [
        "/audit",
        "/api/v1/audit",
        "/api/v1/saved/volumes",
        "/api/v1/history/volumes/default/data",
    ] {
        assert_eq!(world.csiwatch.api.fetch(path)?.status, 503, "{path}");
    }
    fs::rename(&backup, &database)?;
    shows(&world, None)?;
    remembers(&world)?;
    world.succeed("stop-job", "db", &["db"]).map(drop)
}
