//! Archives that the real `nomad operator debug` wrote of the five incidents.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

fn check(path: &Path) -> Result<CommandOutput> {
    Ok(Csiwatch::bare()?
        .args(["check", "--json", "--grace", "1s", "--from"])
        .arg(path)
        .output()?
        .into())
}

fn shell(folder: &Path, script: &str) -> Result<()> {
    let output = CommandOutput::from(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(folder)
            .output()?,
    );
    ensure!(output.code == 0, "{}", output.err);
    Ok(())
}

/// These fields of each item in one of the report's lists, by the item's ID.
fn fields_by_id(report: &Value, list: &str, fields: &[&str]) -> BTreeMap<String, Value> {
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

/// What two reports must agree on: the plugins, the volumes and the findings.
fn comparable_parts(report: &Value) -> [BTreeMap<String, Value>; 3] {
    let counts = [
        "/health",
        "/mode",
        "/nodes/healthy",
        "/nodes/expected",
        "/controllers/healthy",
        "/controllers/expected",
    ];
    [
        fields_by_id(report, "plugins", &counts),
        fields_by_id(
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
        fields_by_id(report, "findings", &["/severity", "/caused_by"]),
    ]
}

/// Returns the cluster, and the report of a live `check`. That has no memory, just as an archive
/// has none.
fn staged_incidents() -> Result<(Cluster, Value)> {
    let lab = Cluster::start(Options::default())?;
    lab::incidents::stage(&lab, None)?;
    let live = wait_for("every finding", || {
        let mut check = Csiwatch::bare()?;
        let live = CommandOutput::from(
            check
                .env("NOMAD_ADDR", &lab.nomad.url)
                .args(["check", "--json", "--grace", "1s"])
                .output()?,
        )
        .json();
        let codes = pluck(&live["findings"], "code");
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
    let (lab, live) = staged_incidents()?;
    let archive = lab.debug_archive("default")?;
    let report = check(&archive)?.json();
    let [mut plugins, mut volumes, mut findings] = comparable_parts(&live);
    // The crashed job registered nothing, so it is not known to be CSI. It might be a job of iscsi.
    plugins.remove("ceph-rbd");
    findings.retain(|id, _| !id.ends_with("ceph-rbd") && !id.starts_with("writer-unfenced"));
    plugins.get_mut("iscsi").unwrap()[0] = json!("unknown");
    volumes.remove("ledger");
    if lab.options.minor_version() < 6 {
        findings.retain(|id, _| !id.starts_with("alloc-stuck-stopping"));
        volumes.get_mut("search-index").unwrap()[2] = json!("releasing");
    }
    assert_eq!(comparable_parts(&report), [plugins, volumes, findings]);
    assert_mentions(
        &report["gaps"],
        &[
            "Job specs, node events and host volumes cannot be read",
            "Namespace billing",
            "ceph-nodes has failed",
        ],
    );
    assert!(pluck(&report["unchecked"], "code").contains(&"plugin-never-healthy"));

    // With the namespace `*`, each of the command's calls for a volume's detail fails.
    let wide = check(&lab.debug_archive("*")?)?.json();
    assert_eq!(pluck(&wide["volumes"], "health"), ["unknown"; 7]);
    assert!(
        comparable_parts(&wide)[2]
            .keys()
            .all(|id| comparable_parts(&live)[2].contains_key(id)),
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
            comparable_parts(&check(&folder.join(form))?.json()),
            comparable_parts(&report),
            "{form}"
        );
    }
    let renamed = folder.join("renamed");
    let snapshot = folder.join("snapshot.json");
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
fn earlier_intervals_feed_the_memory_and_the_timeline_and_an_archive_never_reads_as_healthy()
-> Result<()> {
    let (env, holder) = TestEnv::with_database_and_controller()?;
    let lab = &env.lab;
    let before = env.lab.debug_archive("default")?;
    let of_healthy = check(&before)?;
    assert_eq!(
        (
            of_healthy.code,
            text(&of_healthy.json()["health"]),
            &of_healthy.json()["findings"]
        ),
        (3, "unknown", &json!([]))
    );
    assert_eq!(pluck(&of_healthy.json()["plugins"], "health"), ["healthy"]);

    // Two real captures become one, with the holder collected between its intervals.
    lab.synthetic.collect(&[holder])?;
    let before = before.display();
    let after = lab.debug_archive("default")?.display().to_string();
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
    let (lab, live) = staged_incidents()?;
    let archive = lab.debug_archive("default")?;
    let true_findings = &comparable_parts(&live)[2];
    let bytes = fs::read(&archive)?;
    let damaged = lab.folder().join("damaged");
    let mut random = fastrand::Rng::with_seed(9);
    let check_damaged = |path: &Path, case: &str| {
        let output = check(path)?;
        assert!([1, 2, 3].contains(&output.code), "{case}: {}", output.err);
        let invented: Vec<_> = comparable_parts(&output.json())[2]
            .keys()
            .filter(|id| !true_findings.contains_key(*id))
            .cloned()
            .collect();
        assert_eq!(invented, [""; 0], "{case}");
        anyhow::Ok(output.json())
    };
    let mut opened = 0;
    for length in std::iter::repeat_with(|| random.usize(..bytes.len() - 1)).take(40) {
        fs::write(&damaged, &bytes[..length])?;
        let report = check_damaged(&damaged, &format!("cut at {length}"))?;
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
        opened += usize::from(pluck(&report["findings"], "code").contains(&"claim-orphaned"));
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
            check_damaged(
                &lab.folder().join("one"),
                &format!("{} {how}", file.display()),
            )?;
        }
        fs::write(file, whole)?;
    }
    // This imitates an archive made with a token that may not read the plugins' jobs, and that
    // lists only its own namespace.
    shell(
        lab.folder(),
        r#"cd one; echo '[{"Name": "default"}]' > cluster/namespaces.json; : > interval/0000/allocations.json"#,
    )?;
    assert_eq!(
        pluck(
            &check_damaged(&lab.folder().join("one"), "hidden jobs")?["plugins"],
            "health"
        ),
        ["unknown"; 4]
    );
    Ok(())
}
