//! Tests of opening snapshots and archives, with files that are made here. Archives from a real
//! Nomad are tested in `end2end/cluster`.

use std::io::{self, Write};
use std::sync::Arc;

use domain::{Access, View};
use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;

const DEMO: &str = include_str!("../../demo.json");
const GRACE: SignedDuration = SignedDuration::from_secs(60);

fn refusal(file: impl Read) -> String {
    format!("{:#}", read(file, GRACE).unwrap_err())
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn header(name: &str, size: u64, kind: tar::EntryType) -> Vec<u8> {
    let mut header = tar::Header::new_ustar();
    header.set_path(name).unwrap();
    header.set_size(size);
    header.set_entry_type(kind);
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn tar_of(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = Vec::new();
    for (name, content) in files {
        tar.extend(
            [
                &header(name, content.len() as u64, tar::EntryType::Regular),
                *content,
            ]
            .concat(),
        );
        tar.resize(tar.len().next_multiple_of(512), 0);
    }
    tar
}

#[test]
fn a_snapshot_reads_the_same_after_an_editor_or_a_ticket_system() {
    let original = read(DEMO.as_bytes(), GRACE).unwrap();
    let sorted =
        serde_json::to_string_pretty(&serde_json::from_str::<Value>(DEMO).unwrap()).unwrap();
    let windows = format!("\u{feff}\r\n{}\r\n", sorted.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [windows.as_bytes(), &utf16, &gzipped(DEMO.as_bytes())] {
        assert_eq!(read(file, GRACE).unwrap(), original);
    }
    assert_eq!(
        read(json!(original).to_string().as_bytes(), GRACE).unwrap(),
        original
    );
}

#[test]
fn a_zip_opens_as_what_it_holds() {
    let zipped = |files: &[(&str, &[u8])]| {
        let mut zip = zip::ZipWriter::new(tempfile::NamedTempFile::new().unwrap());
        for (name, content) in files {
            zip.start_file(*name, zip::write::SimpleFileOptions::default())
                .unwrap();
            std::io::Write::write_all(&mut zip, content).unwrap();
        }
        zip.finish().unwrap()
    };
    let from_a_mac = zipped(&[
        ("snapshot.json", DEMO.as_bytes()),
        ("__MACOSX/._snapshot.json", b"litter"),
    ]);
    assert_eq!(
        super::open(from_a_mac.path(), GRACE).unwrap(),
        read(DEMO.as_bytes(), GRACE).unwrap()
    );
    let from_windows = zipped(&[
        (r"a\interval\0000\jobs.json", b""),
        (r"b\interval\0000\jobs.json", b""),
    ]);
    let refusal = |file: &tempfile::NamedTempFile| {
        format!("{:#}", super::open(file.path(), GRACE).unwrap_err())
    };
    assert!(
        refusal(&from_windows).contains("more than one capture: a and b"),
        "{}",
        refusal(&from_windows)
    );
    from_a_mac.as_file().set_len(500).unwrap();
    assert!(refusal(&from_a_mac).contains("cut short"));
}

#[test]
fn a_wrong_file_is_told_what_was_expected() {
    for (file, words) in [
        (&b""[..], "it is empty"),
        (b"PK\x03\x04", "packed as zip"),
        (
            &tar_of(&[("inner.tar.gz", b"\x28\xb5\x2f\xfd")]),
            "inner.tar.gz cannot be unpacked: it is packed as zstd",
        ),
        (b"{\"Job\": {}}", "neither a snapshot"),
        (
            &tar_of(&[("notes.txt", b"hello")]),
            "expected what `nomad operator debug` wrote",
        ),
        (
            &tar_of(&[
                ("a/interval/0000/jobs.json", b""),
                ("b/interval/0000/jobs.json", b""),
            ]),
            "more than one capture: a and b",
        ),
        (&DEMO.as_bytes()[..1000], "cut short at line 1, column 1000"),
        (b"{\"csiwatch_snapshot\": 99}", "format 99"),
    ] {
        assert!(refusal(file).contains(words), "{words}: {}", refusal(file));
    }
}

/// Each input is endless, so a test that ends has shown that the refusal does not read it all.
#[test]
fn what_is_past_a_limit_is_refused_without_reading_on() {
    let endless = |start: Vec<u8>| refusal(io::Cursor::new(start).chain(io::repeat(b' ')));
    assert!(endless(b"a log".into()).contains("neither a snapshot"));
    let huge = header(
        "x/interval/0000/jobs.json",
        MAX_BYTES + 1,
        tar::EntryType::Regular,
    );
    assert!(endless(huge).contains("jobs.json is larger than the limit of 256 MB"));
    assert!(
        endless(header("name", 1 << 40, tar::EntryType::GNULongName))
            .contains("header is larger than the limit")
    );
    assert!(
        endless(header(&"a/".repeat(40), 0, tar::EntryType::Directory))
            .contains("folders nest deeper")
    );
    let nested = (0..3).fold(tar_of(&[("a", b"")]), |inner, _| {
        tar_of(&[("inner.tgz", &gzipped(&inner))])
    });
    assert!(endless(nested).contains("archives nest deeper"));
}

/// Adds the JSON pointer of that value, and of every value within it.
fn collect_pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                let key = key.replace('~', "~0").replace('/', "~1");
                collect_pointers(field, format!("{pointer}/{key}"), all);
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter().enumerate() {
                collect_pointers(item, format!("{pointer}/{at}"), all);
            }
        }
        _ => {}
    }
    all.push(pointer);
}

/// Does with a snapshot what the pages do, to see that nothing panics.
fn show(snapshot: Snapshot) -> usize {
    let now = snapshot.facts.observed_at;
    let view = View::of(
        Arc::new(domain::derive(snapshot.facts.into(), &snapshot.memory, now, GRACE).0),
        &Access::Everything,
    );
    for plugin in view.plugins.iter() {
        view.timeline(&plugin.this, snapshot.history.clone(), &[], now);
        domain::view::Strip::of(&snapshot.history, now, SignedDuration::from_hours(24), 144);
    }
    view.causes().len()
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_cut_snapshot_never_opens_and_a_garbled_one_never_panics(at: Index, byte: u8) {
        let mut bytes = DEMO.trim_end().as_bytes().to_vec();
        let at = at.index(bytes.len());
        prop_assert!(read(&bytes[..at], GRACE).is_err());
        bytes[at] = byte;
        let _ = read(&*bytes, GRACE).map(show);
    }

    #[test]
    fn a_snapshot_with_a_wrong_value_opens_or_is_called_damaged(
        at: Index,
        wrong in prop::sample::select(vec![
            json!(null), json!(""), json!([]), json!({}), json!(-1), json!(u64::MAX), json!(true),
            json!("9999-12-30T00:00:00Z"), json!("-009999-01-03T00:00:00Z"),
        ]),
    ) {
        let (mut snapshot, mut pointers) = (serde_json::from_str::<Value>(DEMO).unwrap(), Vec::new());
        for part in ["facts", "memory", "history"] {
            collect_pointers(&snapshot[part], format!("/{part}"), &mut pointers);
        }
        *snapshot.pointer_mut(at.get::<String>(&pointers)).unwrap() = wrong;
        if let Err(error) = read(snapshot.to_string().as_bytes(), GRACE).map(show) {
            prop_assert!(error.to_string().starts_with("the snapshot is damaged"), "{error}");
        }
    }
}
