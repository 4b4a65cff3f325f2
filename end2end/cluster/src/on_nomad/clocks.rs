//! csiwatch with its own clock set wrong, by libfaketime.

use std::fs;

use crate::support::*;

/// Also returns the holder of `data`, and a function that sets csiwatch's clock off by that many
/// seconds.
fn with_settable_clock() -> Result<(TestEnv, Value, impl Fn(i64) -> Result<()>)> {
    let (mut env, holder) = TestEnv::with_database()?;
    let file = env.lab.folder().join("faketime").display().to_string();
    fs::write(&file, "+0")?;
    let library = std::env::var("FAKETIME_LIBRARY").expect("end2end/run sets FAKETIME_LIBRARY");
    let environment = [
        ("NOMAD_ADDR", &*env.proxy.url),
        ("LD_PRELOAD", &library),
        ("FAKETIME_TIMESTAMP_FILE", &file),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    env.csiwatch = Csiwatch::start(&["serve"], &environment)?;
    env.await_healthy()?;
    Ok((env, holder, move |seconds: i64| {
        Ok(fs::write(&file, format!("{seconds:+}"))?)
    }))
}

#[test]
fn a_clock_that_is_set_back_is_shown_and_keeps_no_old_view_green() -> Result<()> {
    let (env, _, set_clock) = with_settable_clock()?;
    set_clock(-600)?;
    wait_until("the notice", || {
        Ok(env.page("/")?.contains("is 10 min behind Nomad"))
    })?;
    assert_eq!(env.get("summary")?["health"], "healthy");
    set_clock(-1_200)?;
    env.lab.power_off("server")?;
    wait_until("the status", || {
        Ok(env
            .page("/status")?
            .contains("<title>Storage health is unknown"))
    })
}

#[test]
fn check_judges_by_nomads_time() -> Result<()> {
    let (env, holder, set_clock) = with_settable_clock()?;
    set_clock(600)?;
    env.lab.stop("db", false)?;
    env.lab.synthetic.hang(&holder)?;
    let stopping = env.run_csiwatch(&["check"])?;
    assert_eq!(stopping.code, 0, "{}", stopping.out);
    assert_mentions(stopping.out, &["is 10 min ahead of Nomad's"]);

    set_clock(-600)?;
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    wait_until("the dead claim", || {
        Ok(env.run_csiwatch(&["check", "--grace", "3s"])?.code == 2)
    })
}
