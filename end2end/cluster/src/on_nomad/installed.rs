//! What a stranger does first. `end2end/run install` runs these on installed binaries too.

use crate::support::*;

#[test]
fn the_binary_serves_the_demo_and_a_cluster_with_every_asset() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    for (csiwatch, words) in [
        (&Csiwatch::start(&["demo"], &[])?, "This is a recording."),
        (&env.csiwatch, "/plugins/disk"),
    ] {
        let page = csiwatch.api.fetch("/")?.body;
        assert_mentions(&page, &[words]);
        let folder = page
            .split('"')
            .find_map(|value| value.strip_suffix("boot.js"))
            .unwrap();
        for asset in ["boot.js", "app.js", "app_bg.wasm", "app.css", "icon.svg"] {
            let reply = csiwatch.api.fetch(&format!("{folder}{asset}"))?;
            assert!(
                reply.status == 200 && reply.header("cache-control").contains("immutable"),
                "{asset}"
            );
        }
    }
    Ok(())
}

#[test]
fn the_binary_has_help_a_version_and_completions() -> Result<()> {
    for (arguments, words) in [
        (&["--help"][..], "Examples:"),
        (
            &["--version"],
            concat!("csiwatch ", env!("CARGO_PKG_VERSION")),
        ),
        (&["completions", "bash"], "detach-volume"),
        (&["completions", "zsh"], "#compdef csiwatch"),
        (&["completions", "fish"], "-l frame-ancestors"),
    ] {
        assert_mentions(
            CommandOutput::from(Csiwatch::bare()?.args(arguments).output()?).out,
            &[words],
        );
    }
    Ok(())
}
