//! Compresses the assets and writes the table that `src/http/assets.rs` includes.

use std::fmt::Write as _;
use std::fs;
use std::io::Write as _;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

/// A name and its content.
pub type File = (String, Vec<u8>);

pub fn write(mut files: Vec<File>, out: &Path) -> anyhow::Result<()> {
    files.sort();
    let mut bundle = Sha256::new();
    let mut table = String::new();
    for (name, content) in &files {
        bundle.update(Sha256::digest(content));
        let plain = out.join(name);
        let gzip = out.join(format!("{name}.gz"));
        fs::write(&plain, content)?;
        fs::write(&gzip, gzipped(content)?)?;
        writeln!(
            table,
            "Asset {{ name: {name:?}, plain: include_bytes!({plain:?}), gzip: include_bytes!({gzip:?}) }},"
        )?;
    }
    fs::write(out.join("assets.rs"), format!("&[{table}]"))?;
    println!(
        "cargo::rustc-env=ASSETS_HASH={}",
        &format!("{:x}", bundle.finalize())[..12]
    );
    Ok(())
}

fn gzipped(content: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(content)?;
    encoder.finish()
}
