//! The dashboard on a data folder that is full, read-only or damaged.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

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

/// Puts the data folder on a tmpfs of 4 MB. Also returns the allocation of `db`, and the folder.
fn on_a_small_disk() -> Result<(TestEnv, Value, PathBuf)> {
    let (mut env, holder) = TestEnv::with_database()?;
    // The disk is below the lab's folder, so that the lab unmounts it.
    let disk = env.lab.folder().join("small-disk");
    fs::create_dir(&disk)?;
    mount(&["-t", "tmpfs", "-o", "size=4m", "tmpfs"], &disk)?;
    env.csiwatch = Csiwatch::watch(
        &env.proxy.url,
        &["--grace", "1s", "--data-dir", &disk.display().to_string()],
    )?;
    env.await_healthy()?;
    Ok((env, holder, disk))
}

/// Waits until the summary has an error of the data folder with these words, or has none. The
/// metrics and the pages must then agree.
fn await_folder_error(env: &TestEnv, error: Option<&str>) -> Result<()> {
    env.get_until("summary", |it| {
        let said = it["data_folder_error"].as_str();
        let is_expected = match error {
            Some(words) => said.is_some_and(|it| it.contains(words)),
            None => said.is_none(),
        };
        it["stale"] == false && is_expected
    })?;
    assert_mentions(
        env.metrics()?,
        &[&format!(
            "csiwatch_data_folder_failing {}",
            u8::from(error.is_some())
        )],
    );
    for path in ["/", "/volumes/default/data", "/plugins/disk"] {
        let page = env.csiwatch.api.fetch(path)?;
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
    let (env, holder, disk) = on_a_small_disk()?;
    assert!(fs::write(disk.join("filler"), vec![0; 8 << 20]).is_err());

    let plan = env.plan("stop-job", "db")?;
    let refused = env.apply(&plan)?;
    assert_eq!(
        (refused.status, env.proxy.writes().len()),
        (503, 0),
        "{}",
        refused.body
    );
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    env.await_finding("claim-stale", "data")?;
    await_folder_error(&env, Some("disk is full"))?;

    fs::remove_file(disk.join("filler"))?;
    await_folder_error(&env, None)?;
    env.run_action("stop-job", "db", &["db"])?;
    Ok(())
}

#[test]
fn a_folder_that_is_read_only_is_read_and_one_that_is_damaged_never_reads_as_empty() -> Result<()> {
    let (mut env, holder, disk) = on_a_small_disk()?;
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    let id = env.await_finding("claim-stale", "data")?["id"].clone();
    assert_eq!(
        env.post(
            "mutes",
            json!({"finding": id, "reason": "known", "duration": "1h"})
        )?
        .status,
        200
    );
    let remembers = |env: &TestEnv| {
        env.await_finding_that("claim-stale", "data", |it| it["muted"]["reason"] == "known")?;
        assert_eq!(env.get("audit")?["total"], 1);
        anyhow::Ok(())
    };

    // A kill leaves SQLite's write-ahead log beside the database, and a clean exit does not.
    for is_clean in [true, false] {
        if is_clean {
            env.csiwatch.terminate()?;
        }
        env.csiwatch.kill();
        mount(&["-o", "remount,ro"], &disk)?;
        env.csiwatch.restart()?;
        await_folder_error(&env, Some("Read-only file system"))?;
        remembers(&env)?;
        assert_eq!(
            env.post("plans", json!({"action": "stop-job", "id": "db"}))?
                .status,
            403
        );
        mount(&["-o", "remount,rw"], &disk)?;
        await_folder_error(&env, None)?;
    }

    env.csiwatch.terminate()?;
    let database = disk.join("csiwatch.db");
    let backup = disk.join("backup");
    rusqlite::Connection::open(&database)?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    fs::rename(&database, &backup)?;
    fs::write(&database, "damaged".repeat(999))?;
    env.csiwatch.restart()?;
    await_folder_error(&env, Some("not a database"))?;
    for path in [
        "/audit",
        "/api/v1/audit",
        "/api/v1/saved/volumes",
        "/api/v1/history/volumes/default/data",
    ] {
        assert_eq!(env.csiwatch.api.fetch(path)?.status, 503, "{path}");
    }
    fs::rename(&backup, &database)?;
    await_folder_error(&env, None)?;
    remembers(&env)?;
    env.run_action("stop-job", "db", &["db"])?;
    Ok(())
}
