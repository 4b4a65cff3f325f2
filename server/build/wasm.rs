//! Compiles the `islands` crate to WebAssembly with a nested cargo.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, ensure};
use wasm_bindgen_cli_support::Bindgen;

use crate::bundle::File;

const TARGET: &str = "wasm32-unknown-unknown";

pub fn build(workspace: &Path, out: &Path) -> anyhow::Result<Vec<File>> {
    require_target()?;
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. A folder beside PROFILE is shared by debug, release and
    // clippy builds, and is outside the lock that the outer cargo holds.
    let target_dir = out
        .ancestors()
        .nth(4)
        .context("OUT_DIR is not inside a target folder")?
        .join("wasm");

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(workspace)
        .args([
            "rustc",
            "--locked",
            "--package",
            "islands",
            "--lib",
            "--crate-type",
            "cdylib",
        ])
        .args(["--profile", "wasm", "--target", TARGET, "--target-dir"])
        .arg(&target_dir);
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(belongs_to_the_outer_build) {
            cargo.env_remove(name);
        }
    }
    let built = cargo.output().context("could not start cargo")?;
    ensure!(
        built.status.success(),
        "the wasm build failed:\n{}",
        String::from_utf8_lossy(&built.stderr)
    );

    let bound = out.join("bindgen");
    Bindgen::new()
        .input_path(target_dir.join(TARGET).join("wasm/islands.wasm"))
        .out_name("app")
        .web(true)?
        .typescript(false)
        .remove_name_section(true)
        .remove_producers_section(true)
        .generate(&bound)?;
    ["app.js", "app_bg.wasm"]
        .into_iter()
        .map(|name| Ok((name.to_owned(), fs::read(bound.join(name))?)))
        .collect()
}

fn require_target() -> anyhow::Result<()> {
    let printed = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    let installed = Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir();
    ensure!(
        installed,
        "csiwatch needs Rust's WebAssembly target. Run: rustup target add {TARGET}"
    );
    Ok(())
}

fn belongs_to_the_outer_build(variable: &str) -> bool {
    variable.ends_with("RUSTFLAGS")
        || variable.ends_with("_WRAPPER")
        || ["CARGO_FEATURE_", "CARGO_CFG_", "CARGO_BUILD_"]
            .iter()
            .any(|prefix| variable.starts_with(prefix))
}
