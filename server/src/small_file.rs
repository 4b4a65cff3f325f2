//! Reads the small text files that a person writes: tokens, secrets and mount flags.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

const MAX_KIB: u64 = 32;

/// Returns the text of the file. `what` names the file in an error, as in "the token file".
pub fn read(path: &Path, what: &str) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((MAX_KIB << 10) + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {what} {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= MAX_KIB << 10,
        "{what} {} is larger than {MAX_KIB} KiB",
        path.display()
    );
    // `decode` follows a byte order mark, so it also reads a file that was saved as UTF-16.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed && !text.contains('\0'),
        "{what} {} is not UTF-8 text",
        path.display()
    );
    ensure!(
        !text.trim().is_empty(),
        "{what} {} is empty",
        path.display()
    );
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_decoded_or_refused_with_the_cause() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let outcome = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            read(file.path(), "it").unwrap_or_else(|error| error.to_string())
        };
        assert_eq!(
            [outcome(b"\xef\xbb\xbfa=b"), outcome(b"\xff\xfea\0=\0b\0")],
            ["a=b", "a=b"]
        );
        assert!(
            outcome(b"a=\xe4").ends_with("is not UTF-8 text")
                && outcome(b"\r\n").ends_with("is empty")
        );
        assert!(
            read("/dev/zero".as_ref(), "it")
                .unwrap_err()
                .to_string()
                .ends_with("larger than 32 KiB")
        );
    }
}
