//! The sums of a namespace, on real file systems.

use super::machine_env::MachineEnv;
use crate::support::*;

#[test]
fn a_file_system_under_two_folder_volumes_counts_once() -> Result<()> {
    let setup = MachineEnv::with_volumes(&["a", "b", "own"])?;
    let (host, env) = (&setup.host, &setup.env);
    setup.mount("own", "ext4")?;
    host.run(
        "mount -o loop $1 $2; mkdir $2/a $2/b; head -c 3M /dev/urandom >$2/a/file; sync -f $2; \
         mount --bind $2/a $3; mount --bind $2/b $4",
        &[
            &host.image("pool", "ext4")?,
            &host.folder("pool")?,
            &setup.mount_point("a")?,
            &setup.mount_point("b")?,
        ],
    )?;
    let _probe = env.start_probe("n1")?;

    let all = env.get_until("namespaces", |all| all["items"][0]["unknown"]["used"] == 0)?;
    let row = &all["items"][0];
    let figure = |volume: &str, name: &str| {
        let usage = env.get(&format!("volumes/default/{volume}"))?["usage"].take();
        anyhow::Ok(usage[name].as_u64().unwrap())
    };
    let pool = figure("a", "bytes_used")?;
    assert!(pool >= 3 << 20);
    assert_eq!(row["used_bytes"], pool + figure("own", "bytes_used")?);
    assert_eq!(row["shared_used_bytes"], pool);
    assert_eq!(row["provisioned_bytes"], figure("own", "bytes_total")?);
    assert_eq!(row["unknown"]["provisioned"], 2);
    let series = format!(
        r#"csiwatch_namespace_used_bytes{{namespace="default"}} {}"#,
        row["used_bytes"]
    );
    assert_mentions(env.metrics()?, &[&series]);
    Ok(())
}
