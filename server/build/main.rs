//! Builds everything a browser loads, so that plain `cargo build` gives one self-contained binary.

mod bundle;
mod css;
mod wasm;

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    if let Err(error) = build() {
        println!(
            "cargo::error={}",
            format!("{error:#}").replace('\n', "\ncargo::error=")
        );
    }
}

fn build() -> anyhow::Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in ["app/islands", "app/src", "style", "public", "Cargo.lock"] {
        println!(
            "cargo::rerun-if-changed={}",
            workspace.join(input).display()
        );
    }

    let mut files = wasm::build(&workspace, &out)?;
    let css = css::build(&workspace)?;
    // Pages have it inline. It is an asset too, so that a change to it moves the hash, at which open pages reload.
    files.push(("app.css".into(), css.into_bytes()));
    for entry in fs::read_dir(workspace.join("public"))? {
        let entry = entry?;
        files.push((
            entry.file_name().to_string_lossy().into_owned(),
            fs::read(entry.path())?,
        ));
    }
    bundle::write(files, &out)
}
