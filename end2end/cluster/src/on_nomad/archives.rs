//! Archives that the real `nomad operator debug` wrote of the five incidents.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::world::*;

fn check(path: &Path) -> Result<Ran> {
    Ok(Csiwatch::bare()?
        .args(["check", "--json", "--grace", "1s", "--from"])
        .arg(path)
        .output()?
        .into())
}

fn shell(folder: &Path, script: &str) -> Result<()> {
    let ran = Ran::from(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(folder)
            .output()?,
    );
    ensure!(ran.code == 0, "{}", ran.err);
    Ok(())
}

/// By ID, these fields of each item.
fn digest(report: &Value, list: &str, fields: &[&str]) -> BTreeMap<String, Value> {
    let pick = |item: &Value| {
        fields
            .iter()
            .map(|field| item.pointer(field).cloned().unwrap_or_default())
            .collect()
    };
    report[list]
        .as_array()
        .into_iter()
        .flatten()
        .map(|item| (text(&item["id"]).into(), pick(item)))
        .collect()
}

fn gist(report: &Value) -> [BTreeMap<String, Value>; 3] {
    let counts = [
        "/health",
        "/mode",
        "/nodes/healthy",
        "/nodes/expected",
        "/controllers/healthy",
        "/controllers/expected",
    ];
    [
        digest(report, "plugins", &counts),
        digest(
            report,
            "volumes",
            &[
                "/health",
                "/claims/0/allocation",
                "/claims/0/state",
                "/claims/0/node",
                "/claims/2/state",
            ],
        ),
        digest(report, "findings", &["/severity", "/caused_by"]),
    ]
}

/// The live report has no memory either, and so is what an archive can match.
fn incidents() -> Result<(Cluster, Value)> {
    let lab = Cluster::start(Options::default())?;
    lab::incidents::stage(&lab, None)?;
    let live = wait_for("every finding", || {
        let mut check = Csiwatch::bare()?;
        let live = Ran::from(
            check
                .env("NOMAD_ADDR", &lab.nomad.url)
                .args(["check", "--json", "--grace", "1s"])
                .output()?,
        )
        .json();
        let codes = each(&live["findings"], "code");
        ensure!(
            codes
                .iter()
                .filter(|code| **code == "alloc-stuck-stopping")
                .count()
                == 6
                && codes.contains(&"placement-blocked")
        );
        Ok(live)
    })?;
    Ok((lab, live))
}

#[test]
fn an_archive_says_what_the_cluster_does_wherever_it_holds_the_facts() -> Result<()> {
    let (lab, live) = incidents()?;
    let archive = lab.capture("default")?;
    let report = check(&archive)?.json();
    let [mut plugins, mut volumes, mut findings] = gist(&live);
    // The crashed job registered nothing, so it is not known to be CSI. It might be a job of iscsi.
    plugins.remove("ceph-rbd");
    findings.retain(|id, _| !id.ends_with("ceph-rbd") && !id.starts_with("writer-unfenced"));
    plugins.get_mut("iscsi").unwrap()[0] = json!("unknown");
    volumes.remove("ledger");
    if lab.options.minor_version() < 6 {
        findings.retain(|id, _| !id.starts_with("alloc-stuck-stopping"));
        volumes.get_mut("search-index").unwrap()[2] = json!("releasing");
    }
    assert_eq!(gist(&report), [plugins, volumes, findings]);
    assert_mentions(
        &report["gaps"],
        &[
            "Job specs and node events cannot be read",
            "Namespace billing",
            "ceph-nodes has failed",
        ],
    );
    assert!(each(&report["unchecked"], "code").contains(&"plugin-never-healthy"));

    // Under a wildcard, every call for a volume's detail fails.
    let wide = check(&lab.capture("*")?)?.json();
    assert_eq!(each(&wide["volumes"], "health"), ["unknown"; 7]);
    assert!(
        gist(&wide)[2]
            .keys()
            .all(|id| gist(&live)[2].contains_key(id)),
        "{}",
        wide["findings"]
    );

    let folder = archive.parent().unwrap();
    shell(
        folder,
        "mv *.tar.gz renamed; mkdir -p a/b c; tar -xzf renamed -C a/b; cp -R a/b/* copied; mv a/b/* a/b/x
         find a -type f | sort -r | tar -cf repacked.tar -T -; cp renamed c/inner.tgz; tar -czf nested.tgz c",
    )?;
    for form in [
        "renamed",
        "a",
        "a/b/x",
        "copied",
        "repacked.tar",
        "c",
        "nested.tgz",
    ] {
        assert_eq!(
            gist(&check(&folder.join(form))?.json()),
            gist(&report),
            "{form}"
        );
    }
    let (renamed, snapshot) = (folder.join("renamed"), folder.join("snapshot.json"));
    ensure!(
        Csiwatch::bare()?
            .args(["snapshot", "--grace", "1s"])
            .arg(&snapshot)
            .arg("--from")
            .arg(&renamed)
            .output()?
            .status
            .success()
    );
    assert_eq!(check(&snapshot)?.json(), report);
    assert!(!fs::read_to_string(snapshot)?.contains(lab::incidents::CLOUD_TOKEN));

    let served = Csiwatch::start(&["--from", &renamed.display().to_string()], &[])?;
    assert_mentions(
        served.api.fetch("/")?.body,
        &["This is a recording.", "a debug archive has none"],
    );
    let plan = served.api.call(
        "POST",
        "/api/v1/plans",
        &json!({"action": "detach-volume", "id": "pg-data"}),
    )?;
    assert_eq!(
        served
            .api
            .send(
                "POST",
                &format!("/api/v1/plans/{}/apply", text(&plan["id"])),
                &json!({"confirm": "pg-data"})
            )?
            .status,
        403
    );
    Ok(())
}

#[test]
fn earlier_intervals_feed_the_memory_and_the_timeline_and_a_well_cluster_gets_no_clean_bill()
-> Result<()> {
    let (world, holder) = World::with_database(true)?;
    let (lab, before) = (&world.lab, world.lab.capture("default")?);
    let well = check(&before)?;
    assert_eq!(
        (
            well.code,
            text(&well.json()["health"]),
            &well.json()["findings"]
        ),
        (3, "unknown", &json!([]))
    );
    assert_eq!(each(&well.json()["plugins"], "health"), ["healthy"]);

    // Two real captures become one, with the holder collected between its intervals.
    lab.fleet.collect(&[holder])?;
    let (before, after) = (
        before.display(),
        lab.capture("default")?.display().to_string(),
    );
    shell(
        lab.folder(),
        &format!(
            "mkdir one two; tar -xzf {before} -C one --strip-components 1; tar -xzf {after} -C two --strip-components 1
             for n in two/interval/*; do mv $n one/interval/001${{n##*000}}; done"
        ),
    )?;
    let served = Csiwatch::start(
        &[
            "--grace",
            "0s",
            "--from",
            &lab.folder().join("one").display().to_string(),
        ],
        &[],
    )?;
    let claim = &served.api.get("/api/v1/volumes/default/data")?["claims"][0];
    assert_eq!(
        [&claim["state"], &claim["node_name"], &claim["job"]["id"]],
        ["orphaned", "n1", "db"]
    );
    assert_mentions(
        served.api.get("/api/v1/history/volumes/default/data")?,
        &[
            "First seen as healthy.",
            "Changed to down.",
            "claim-orphaned",
        ],
    );
    Ok(())
}

#[test]
fn a_damaged_archive_never_crashes_it_and_never_invents_a_finding() -> Result<()> {
    let (lab, live) = incidents()?;
    let (archive, true_findings) = (lab.capture("default")?, &gist(&live)[2]);
    let (bytes, damaged, mut random) = (
        fs::read(&archive)?,
        lab.folder().join("damaged"),
        fastrand::Rng::with_seed(9),
    );
    let judge = |path: &Path, case: &str| {
        let ran = check(path)?;
        assert!([1, 2, 3].contains(&ran.code), "{case}: {}", ran.err);
        let invented: Vec<_> = gist(&ran.json())[2]
            .keys()
            .filter(|id| !true_findings.contains_key(*id))
            .cloned()
            .collect();
        assert_eq!(invented, [""; 0], "{case}");
        anyhow::Ok(ran.json())
    };
    let mut opened = 0;
    for length in std::iter::repeat_with(|| random.usize(..bytes.len() - 1)).take(40) {
        fs::write(&damaged, &bytes[..length])?;
        let report = judge(&damaged, &format!("cut at {length}"))?;
        let said = if report["error"].is_null() {
            &report["gaps"]
        } else {
            &report["error"]
        };
        assert!(
            ["cut short", "breaks off"]
                .iter()
                .any(|it| said.to_string().contains(it)),
            "{length}: {said}"
        );
        opened += usize::from(each(&report["findings"], "code").contains(&"claim-orphaned"));
    }
    assert!(opened > 5, "{opened}");

    shell(
        lab.folder(),
        &format!(
            "mkdir one; tar -xzf {} -C one --strip-components 1; rm -r one/interval/000[1-9]",
            archive.display()
        ),
    )?;
    let mut files: Vec<_> = fs::read_dir(lab.folder().join("one/interval/0000"))?
        .flatten()
        .map(|it| it.path())
        .collect();
    files.sort();
    for file in files {
        let whole = fs::read(&file)?;
        let inside_an_item = whole.iter().rposition(|byte| *byte == b':').unwrap_or(0);
        let noise: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(200).collect();
        for (how, content) in [
            ("failed", &br#"{"Error":"500"}"#[..]),
            ("cut", &whole[..inside_an_item]),
            ("noise", &noise),
        ] {
            fs::write(&file, content)?;
            judge(
                &lab.folder().join("one"),
                &format!("{} {how}", file.display()),
            )?;
        }
        fs::write(file, whole)?;
    }
    // As from a token that may not read the plugins' jobs, and lists only its own namespace.
    shell(
        lab.folder(),
        r#"cd one; echo '[{"Name": "default"}]' > cluster/namespaces.json; : > interval/0000/allocations.json"#,
    )?;
    assert_eq!(
        each(
            &judge(&lab.folder().join("one"), "hidden jobs")?["plugins"],
            "health"
        ),
        ["unknown"; 4]
    );
    Ok(())
}
