//! The public status page and the badges.

use crate::support::*;

#[test]
fn the_page_is_small_takes_its_parameters_and_turns_unknown_with_the_badge() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    for plugin in ["a", "b", "c", "d", "e", "f", "<g> & \"h\""] {
        env.lab.run(&Job::plugin(
            &format!("job-{}", plugin.as_bytes()[0]),
            plugin,
            "node",
        ))?;
    }
    env.lab
        .synthetic
        .fingerprint(&env.lab.running("job-97")?[0], &json!({"Healthy": false}))?;
    env.csiwatch = Csiwatch::watch(
        &env.proxy.url,
        &[
            "--frame-ancestors",
            "https://wiki.example,https://b.example",
        ],
    )?;
    env.get_until("history/plugins/a", |page| page["total"] == 1)?;
    let fetch = |path: &str| env.csiwatch.api.fetch(path);

    let whole = fetch("/status")?;
    assert!(whole.body.len() < 15_000, "{}", whole.body.len());
    assert!(
        whole.header("set-cookie").is_empty()
            && whole
                .body
                .contains(r#"<noscript><meta http-equiv="refresh""#)
    );
    assert_mentions(
        whole.header("content-security-policy"),
        &["frame-ancestors https://wiki.example https://b.example 'self'"],
    );
    assert_mentions(
        &whole.body,
        &[
            "Some storage is degraded",
            "1/2",
            r#"<path data-health="degraded" d="M143 1h1">"#,
        ],
    );
    let some = fetch("/status?plugin=disk&plugin=b,%20c&theme=Dark&cache=1")?.body;
    assert_mentions(
        &some,
        &[
            "Storage is healthy",
            r#"<html lang="en" data-theme="dark">"#,
        ],
    );
    assert_eq!(some.matches(r#"scope="row""#).count(), 3);
    assert_mentions(
        fetch("/status?plugin=disk&plugin=typo")?.body,
        &["<title>Storage health is unknown"],
    );
    assert_mentions(
        fetch("/status?theme=pink")?.body,
        &["It takes light, dark or system"],
    );

    let badge = fetch("/badge/%3Cg%3E%20%26%20%22h%22.svg")?;
    assert_eq!(
        (badge.header("content-type"), badge.header("cache-control")),
        ("image/svg+xml", "no-store")
    );
    assert_mentions(badge.body, &[">&lt;g&gt; &amp; \"h\"<", ">healthy 2/2<"]);
    assert_mentions(fetch("/badge/typo.svg")?.body, &[">unknown<"]);

    env.proxy.set([Effect::Hang.on(".")])?;
    env.get_until("summary", |summary| summary["stale"] == true)?;
    let old = fetch("/status")?.body + &fetch("/badge/disk.svg")?.body;
    assert!(
        !old.contains(">healthy") && !old.contains("2/2") && old.contains("disk: unknown"),
        "{old}"
    );
    Ok(())
}
