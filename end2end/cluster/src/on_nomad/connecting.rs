//! How csiwatch reaches Nomad: TLS, sockets, tokens, regions and settings.

use std::fs;
use std::os::unix::net::UnixListener;
use std::process::Command;

use crate::support::*;

#[track_caller]
fn assert_check(environment: &[(&str, &str)], flags: &[&str], code: i32, words: &str) {
    let output: CommandOutput = Csiwatch::bare()
        .unwrap()
        .envs(environment.iter().copied())
        .arg("check")
        .args(flags)
        .output()
        .unwrap()
        .into();
    assert_eq!(
        output.code, code,
        "{environment:?} {flags:?}: {} {}",
        output.out, output.err
    );
    assert_mentions(output.out + &output.err, &[words]);
}

#[test]
fn mutual_tls_works_and_each_mistake_is_named() -> Result<()> {
    let lab = Cluster::synthetic(&[])?;
    assert_check(
        &[("NOMAD_ADDR", &lab.nomad.url.replace("http", "https"))],
        &["--tls-skip-verify"],
        3,
        "does not use TLS",
    );
    let made = Command::new("sh")
        .args(["-ec", include_str!("certificates.sh")])
        .current_dir(lab.folder())
        .output()?;
    ensure!(made.status.success(), "{made:?}");
    let [ca, other_ca, certificate, key, folder] =
        ["ca.pem", "other.pem", "cli.pem", "cli.key", "cas"]
            .map(|name| lab.folder().join(name).display().to_string());
    let tls = json!({
        "http": true,
        "verify_https_client": true,
        "ca_file": ca,
        "cert_file": lab.folder().join("server.pem"),
        "key_file": lab.folder().join("server.key"),
    });
    lab.restart_server_with(&json!({"tls": tls}))?;
    for file in [&ca, &certificate, &key] {
        fs::write(
            file.clone() + ".crlf",
            format!(
                "\u{feff}{}",
                fs::read_to_string(file)?.replace('\n', "\r\n")
            ),
        )?;
    }

    let address = lab.nomad.url.replace("http", "https");
    let good = [
        ("NOMAD_ADDR", &*address),
        ("NOMAD_CACERT", &ca),
        ("NOMAD_CLIENT_CERT", &certificate),
        ("NOMAD_CLIENT_KEY", &key),
        ("NOMAD_TLS_SERVER_NAME", "server.global.nomad"),
    ];
    wait_until("TLS", || {
        Ok(Csiwatch::bare()?
            .envs(good)
            .arg("check")
            .output()?
            .status
            .success())
    })?;
    let check_with = |changes: &[(&str, &str)], code, words| {
        assert_check(&[&good, changes].concat(), &[], code, words)
    };
    check_with(
        &[(
            "NOMAD_ADDR",
            &format!("{}/ui/", address.trim_start_matches("https://")),
        )],
        0,
        "CSI OK",
    );
    check_with(
        &[("NOMAD_CACERT", ""), ("NOMAD_CAPATH", &folder)],
        0,
        "CSI OK",
    );
    check_with(
        &[
            ("NOMAD_CACERT", &format!("{ca}.crlf")),
            ("NOMAD_CLIENT_CERT", &format!("{certificate}.crlf")),
            ("NOMAD_CLIENT_KEY", &format!("{key}.crlf")),
        ],
        0,
        "CSI OK",
    );
    check_with(
        &[("NOMAD_CACERT", &other_ca), ("NOMAD_SKIP_VERIFY", "true")],
        0,
        "CSI OK",
    );
    check_with(
        &[("NOMAD_CACERT", &other_ca)],
        3,
        "not signed by the CA given",
    );
    check_with(&[("NOMAD_CACERT", &key)], 3, "no PEM certificate");
    check_with(&[("NOMAD_TLS_SERVER_NAME", "")], 3, "--tls-server-name");
    check_with(
        &[("NOMAD_CLIENT_CERT", ""), ("NOMAD_CLIENT_KEY", "")],
        3,
        "NOMAD_CLIENT_CERT",
    );
    check_with(
        &[("NOMAD_CLIENT_KEY", "")],
        3,
        "both a client certificate and its key",
    );
    check_with(
        &[("NOMAD_ADDR", &lab.nomad.url)],
        3,
        "Start NOMAD_ADDR with https://",
    );
    let flags = [
        "-address",
        &address,
        "-ca-cert",
        &ca,
        "-client-cert",
        &certificate,
        "-client-key",
        &key,
        "-tls-server-name=server.global.nomad",
    ];
    assert_check(&[], &flags, 0, "CSI OK");
    Ok(())
}

#[test]
fn a_unix_socket_works_and_carries_http_auth() -> Result<()> {
    let lab = Cluster::synthetic(&["n1"])?;
    let socket = lab.folder().join("api.sock");
    let upstream = lab.nomad.url.replace("http://", "");
    let listener = UnixListener::bind(&socket)?;
    let (sender, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut nomad = std::net::TcpStream::connect(&upstream).unwrap();
            let mut head = [0; 4096];
            let length = std::io::Read::read(&mut client, &mut head).unwrap();
            std::io::Write::write_all(&mut nomad, &head[..length]).unwrap();
            let _ = sender.send(String::from_utf8_lossy(&head[..length]).into_owned());
            let mut client_out = client.try_clone().unwrap();
            let mut nomad_out = nomad.try_clone().unwrap();
            std::thread::spawn(move || std::io::copy(&mut client, &mut nomad_out));
            std::thread::spawn(move || std::io::copy(&mut nomad, &mut client_out));
        }
    });
    assert_check(
        &[
            ("NOMAD_ADDR", &format!("unix://{}", socket.display())),
            ("NOMAD_HTTP_AUTH", "bob:p@ss%41"),
        ],
        &[],
        0,
        "CSI OK",
    );
    assert_mentions(requests.recv()?, &["Basic Ym9iOnBAc3MlNDE="]);
    Ok(())
}

#[test]
fn token_trouble_is_named_and_a_token_file_is_read_again() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    let address = ("NOMAD_ADDR", &*lab.nomad.url);
    let root = lab.token.clone().unwrap();
    let unknown = "00000000-0000-0000-0000-000000000001";
    assert_check(
        &[address, ("NOMAD_TOKEN", &format!("{root}\r\n"))],
        &[],
        0,
        "CSI OK",
    );
    assert_check(&[address], &[], 3, "there is no token");
    assert_check(
        &[address, ("NOMAD_TOKEN", &format!("\"{root}\""))],
        &[],
        3,
        "the token has quotes",
    );
    assert_check(
        &[address, ("NOMAD_TOKEN", unknown)],
        &[],
        3,
        "Nomad does not know it",
    );
    let no_nodes =
        lab.token_with(r#"namespace "*" { policy = "read" } plugin { policy = "read" }"#)?;
    assert_check(
        &[address, ("NOMAD_TOKEN", &no_nodes)],
        &[],
        3,
        "lacks node read",
    );
    if lab.options.minor_version() >= 4 {
        lab.restart_server_with(&json!({"acl": {"token_min_expiration_ttl": "1s"}}))?;
        let short_lived = wait_for("a token", || {
            lab.nomad.put(
                "/v1/acl/token",
                json!({"Type": "management", "ExpirationTTL": "1s"}),
            )
        })?;
        let expires_at: jiff::Timestamp = text(&short_lived["ExpirationTime"]).parse()?;
        wait_until("the token to expire", || {
            Ok(jiff::Timestamp::now() > expires_at)
        })?;
        assert_check(
            &[address, ("NOMAD_TOKEN", text(&short_lived["SecretID"]))],
            &[],
            3,
            "has expired",
        );
    }

    let file = lab.folder().join("token");
    fs::write(&file, unknown)?;
    let csiwatch = Csiwatch::watch(
        &lab.nomad.url,
        &["--token-file", &file.display().to_string()],
    )?;
    wait_until("the complaint", || {
        Ok(csiwatch.log().contains("Nomad does not know it"))
    })?;
    fs::write(&file, format!("{root}\n"))?;
    wait_until("recovery", || {
        Ok(csiwatch
            .api
            .with_header("x-nomad-token", &root)
            .get("/api/v1/summary")?["health"]
            == "healthy")
    })
}

#[test]
fn a_region_is_picked_and_a_data_folder_is_never_mixed_between_clusters() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    env.lab.register(&Volume::new("spare", "disk"))?;
    env.run_action("force-deregister-volume", "spare", &[])?;
    env.csiwatch.kill();
    let eu = Cluster::start(Options {
        server: json!({"region": "eu"}),
        ..Options::default()
    })?;
    let serf = &env.lab.nomad.get("/v1/agent/members")?["Members"][0]["Port"];
    eu.nomad.put(
        &format!("/v1/agent/join?address=127.0.0.1:{serf}"),
        json!({}),
    )?;
    let data = env.csiwatch.data_dir().display().to_string();
    let through_eu =
        |more: &[&str]| Csiwatch::watch(&eu.nomad.url, &[&["--data-dir", &data], more].concat());
    let restore = json!({"action": "restore-volume", "id": "spare"});
    let ready = |csiwatch: &Csiwatch| {
        wait_until("a view", || {
            Ok(csiwatch.api.get("/api/v1/summary")?["stale"] == false)
        })
    };

    let global = through_eu(&["--region", "global"])?;
    ready(&global)?;
    let plan = global.api.call("POST", "/api/v1/plans", &restore)?;
    assert_eq!(
        (text(&plan["region"]), &plan["allowed"]),
        ("global", &json!(true))
    );
    assert_mentions(&plan["steps"], &["NOMAD_REGION=global nomad "]);
    assert_mentions(
        global.api.fetch("/volumes")?.body,
        &["region global", ">data</a>"],
    );
    assert_mentions(
        global
            .api
            .fetch("/api/v1/saved/volumes/default/spare")?
            .body,
        &["-region global"],
    );
    assert_check(
        &[("NOMAD_ADDR", &eu.nomad.url), ("NOMAD_REGION", "mars")],
        &[],
        3,
        "no such region",
    );

    drop(global);
    let local = through_eu(&[])?;
    ready(&local)?;
    let refused = local.api.send("POST", "/api/v1/plans", &restore)?;
    assert_eq!(
        (refused.status, &local.api.get("/api/v1/audit")?["total"]),
        (403, &json!(0))
    );
    assert_mentions(refused.body, &["belongs to another cluster"]);
    assert_check(
        &[("NOMAD_ADDR", &eu.nomad.url)],
        &["--data-dir", &data],
        3,
        "belongs to another cluster",
    );
    drop(local);
    let adopted = through_eu(&["--adopt-data-dir"])?;
    ready(&adopted)?;
    assert_eq!(adopted.api.get("/api/v1/audit")?["total"], 1);
    Ok(())
}

#[test]
fn settings_are_taken_as_people_type_them_and_a_second_server_is_refused() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let help = CommandOutput::from(Csiwatch::bare()?.args(["serve", "--help"]).output()?).out;
    let names = help
        .split(|it: char| !it.is_ascii_uppercase() && it != '_')
        .filter(|it| it.starts_with("CSIWATCH_"));
    let empty = names
        .filter(|it| !["CSIWATCH_LISTEN", "CSIWATCH_DATA_DIR"].contains(it))
        .map(|name| (name, ""));
    let environment: Vec<_> = empty.chain([("NOMAD_ADDR", &*env.proxy.url)]).collect();
    assert!(environment.len() > 15, "{help}");
    let first = Csiwatch::start(&["--retention", "1y"], &environment)?;
    wait_until("a view", || {
        Ok(first.api.get("/api/v1/summary")?["health"] == "healthy")
    })?;
    assert_eq!(
        CommandOutput::from(first.command()?.arg("check").output()?).code,
        0
    );

    let refusal = |flags: &[&str]| {
        anyhow::Ok(
            CommandOutput::from(
                first
                    .command()?
                    .args(["--listen", "127.0.0.1:0"])
                    .args(flags)
                    .output()?,
            )
            .err,
        )
    };
    assert_mentions(
        refusal(&["--retention", "90"])?,
        &["give it a unit, such as 90d"],
    );
    let process = format!("process {} on", first.pid().unwrap());
    let address = first.api.url.replace("http://", "");
    assert_mentions(
        refusal(&[])?,
        &["another server uses it", &process, &address],
    );

    let routes = first.api.get("/api/v1/openapi.json")?;
    for route in ["/volumes", "/api/v1/volumes"] {
        let sent = first.api.fetch(&format!("{route}?page=x"))?;
        let described = routes["paths"][route]["get"]["responses"]["default"]["content"]
            .as_object()
            .unwrap();
        assert!(
            sent.status == 400
                && described
                    .keys()
                    .all(|it| sent.header("content-type").starts_with(it)),
            "{route}"
        );
    }
    Ok(())
}
