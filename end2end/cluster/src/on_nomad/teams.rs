//! What teams that share a cluster see of each other's incidents.

use lab::Api;

use crate::support::*;

/// Plugin `disk` on n1, and a running job on a volume for each `NAMESPACE/ID`. Returns their
/// allocations too.
fn with_volumes(volumes: &[(&str, &str)]) -> Result<(TestEnv, Vec<Value>)> {
    let lab = Cluster::start(Options {
        acl: true,
        keeps_dead_claims: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1"])?;
    lab.run(&Job::disk_nodes())?;
    for (namespace, id) in volumes {
        lab.register(&Volume::new(id, "disk").in_namespace(namespace))?;
    }
    let job = |(namespace, id): &(&str, &str)| {
        Job::consumer(id, id)
            .in_namespace(namespace)
            .slow_to_reschedule()
    };
    let holders = volumes
        .iter()
        .map(|it| Ok(lab.run(&job(it))?.remove(0)))
        .collect::<Result<_>>()?;
    lab.synthetic.await_idle_reaper();
    let token = lab.token.clone().unwrap_or_default();
    let mut env = TestEnv::watching_as(lab, &token, "1s")?;
    env.csiwatch.api = Api::new(&env.csiwatch.api.url).with_header("x-nomad-token", &token);
    env.await_healthy()?;
    Ok((env, holders))
}

fn team(env: &TestEnv, namespace: &str) -> Result<Api> {
    viewer(
        env,
        &format!(r#"namespace "{namespace}" {{ policy = "write" }}"#),
    )
}

fn only_incident(env: &TestEnv) -> Result<String> {
    Ok(format!(
        "/incidents/{}",
        text(&env.get_until("incidents", |page| page["total"] == 1)?["items"][0]["id"])
    ))
}

#[test]
fn a_note_reaches_those_who_see_as_much_of_its_incident_and_the_incident_outlasts_the_volumes()
-> Result<()> {
    let (env, holders) = with_volumes(&[("zebra", "z1"), ("zebra", "z2"), ("alpha", "a1")])?;
    for holder in &holders {
        env.lab.synthetic.fail(holder, "Exit Code: 1")?;
    }
    let path = only_incident(&env)?;
    let zebra = team(&env, "zebra")?;
    let alpha = team(&env, "alpha")?;
    let note = |api: &Api, words: &str| {
        api.call(
            "POST",
            &format!("/api/v1{path}/notes"),
            &json!({"text": words, "name": words}),
        )
    };
    note(&zebra, "stripes")?;
    note(&alpha, "Vault token: expired at 03:10")?;
    note(&env.csiwatch.api, "all of it")?;
    let notes =
        |api: &Api| Ok(pluck(&api.get(&format!("/api/v1{path}"))?["notes"], "text").join(", "));
    let read: Result<Vec<_>> = [&zebra, &alpha, &env.csiwatch.api]
        .into_iter()
        .map(notes)
        .collect();
    assert_eq!(
        read?,
        [
            "stripes",
            "Vault token: expired at 03:10",
            "stripes, Vault token: expired at 03:10, all of it"
        ]
    );
    for route in [
        path.clone(),
        format!("/api/v1{path}"),
        format!("/api/v1{path}/markdown"),
        "/api/v1/incidents".into(),
    ] {
        let body = alpha.fetch(&route)?.body;
        assert!(
            body.contains("a1") && !body.contains("stripes") && !body.contains("zebra"),
            "{route}: {body}"
        );
    }
    assert_mentions(
        zebra.fetch(&path)?.body,
        &["for those whose token has csi-read-volume in namespace zebra"],
    );
    assert_eq!(
        zebra.get(&format!("/api/v1{path}"))?["found"]
            .as_array()
            .map(Vec::len),
        Some(2)
    );

    for (namespace, id) in [("zebra", "z1"), ("zebra", "z2"), ("alpha", "a1")] {
        env.lab
            .nomad
            .delete(&format!("/v1/job/{id}?purge=true&namespace={namespace}"))?;
        env.lab.nomad.delete(&format!(
            "/v1/volume/csi/{id}?force=true&namespace={namespace}"
        ))?;
    }
    env.get_until("incidents", |page| page["items"][0]["ended_at"].is_string())?;
    let zebra = team(&env, "zebra")?;
    assert_eq!(notes(&zebra)?, "stripes");
    assert_eq!(
        zebra
            .fetch("/findings/claim-stale%3Azebra%3Az2")?
            .header("location"),
        path
    );
    assert_eq!(
        zebra.fetch("/findings/claim-stale%3Aalpha%3Aa1")?.status,
        404
    );
    assert_eq!(
        zebra.get("/api/v1/summary")?["hidden"]["volume"],
        Value::Null
    );
    Ok(())
}

#[test]
fn a_team_that_may_not_read_plugins_opens_the_incident_that_took_its_volume_down() -> Result<()> {
    let (env, _) = with_volumes(&[("zebra", "z1"), ("alpha", "a1")])?;
    env.lab.synthetic.fingerprint(
        &env.lab.running("disk-nodes")?[0],
        &json!({"Healthy": false}),
    )?;
    let path = only_incident(&env)?;
    let zebra = team(&env, "zebra")?;
    let seen = zebra.get(&format!("/api/v1{path}"))?;
    assert_eq!(seen["subject"]["namespace"], "zebra");
    assert!(
        !seen.to_string().contains("alpha") && !seen.to_string().contains("node-plugin-down"),
        "{seen}"
    );
    assert_mentions(
        zebra.fetch(&path)?.body,
        &[
            "z1 has no working plugin",
            "Its root cause is hidden from you",
        ],
    );
    assert_eq!(zebra.get("/api/v1/incidents")?["total"], 1);
    assert_eq!(team(&env, "default")?.fetch(&path)?.status, 404);
    Ok(())
}
