use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::ClaimMode;
use crate::state::VolumeReport;
use crate::table::HashMap;
use crate::text::count;

pub fn check(context: &Context) -> Vec<Finding> {
    let mut by_disk = HashMap::<_, Vec<_>>::with_capacity_and_hasher(context.state.volumes.len(), Default::default());
    let writable = |volume: &&VolumeReport| volume.spec().allows_writing();
    for (disk, volume) in
        context.state.volumes.iter().filter(writable).filter_map(|volume| Some((volume.spec().disk()?, volume)))
    {
        by_disk.entry(disk).or_default().push(volume);
    }
    // Where every volume admits many writers, sharing is what the storage is for.
    let clashes = by_disk.values().filter(|twins| twins.len() > 1 && twins.iter().any(|volume| volume.single_writer));
    clashes.flat_map(|twins| findings(context, twins)).collect()
}

/// One for each volume, so that each page shows it. The rest follow from the first, so that it reads as one problem.
fn findings(context: &Context, twins: &[&VolumeReport]) -> Vec<Finding> {
    let writers = |volume: &VolumeReport| volume.claims.iter().filter(|claim| claim.mode == ClaimMode::Write).count();
    let severity = Severity::critical_if(twins.iter().filter(|volume| writers(volume) > 0).count() > 1);
    let mut findings: Vec<Finding> = Vec::new();
    for (position, volume) in twins.iter().enumerate() {
        let other = twins[usize::from(position == 0)];
        let since = context.index.clock.since(Finding::id_of(Code::VolumeDuplicate, &volume.this), None);
        let summary = say!(
            "Volumes {} and {} are the same disk. Nomad does not know that, and will let both be written at once.",
            &volume.this,
            &other.this,
        );
        let evidence = [volume, &other].map(|it| {
            Evidence::new(say!(
                "{} has external ID {} and {}.",
                &it.this,
                &it.spec().external_id,
                count(writers(it), "writer")
            ))
        });
        let spare = if writers(volume) <= writers(other) { volume } else { &other };
        let text = say!(
            "Point every job at one of them, then deregister {}. Never delete it: that destroys the disk.",
            &spare.this
        );
        let finding = Finding::new(Code::VolumeDuplicate, severity, &volume.this, since, summary)
            .related([&other.this])
            .because(findings.first());
        findings.push(finding.evidence(evidence).remedies([Remedy::nomad(text, "volume deregister", &spare.this)]));
    }
    findings
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_two_writable_volumes_of_one_disk() {
        cases!(s = Scene::usual().twin("twin"), s.findings(Code::VolumeDuplicate);
            "one is written": ()
                => "warning db, warning twin from volume-duplicate | db and twin are the same \
                    | twin and db are the same | deregister twin. | !deregister db.",
            "both are": s.and("twin", "n1") => "critical db, critical twin from volume-duplicate",
            "one is read": s.and("twin", "n1").claims("twin")[0].mode = ClaimMode::Read
                => "warning db, warning twin from volume-duplicate",
            "one is shared": s.share("db") => "warning db, warning twin from volume-duplicate",
            "both are shared": s.share("db").share("twin") => "",
            "read-only": s.volume("twin").spec.capabilities[0].access_mode = AccessMode::MultiNodeReaderOnly => "",
            "another context": s.volume("twin").spec.context = topology("path=/a") => "",
            "no external ID": ["db", "twin"].map(|id| s.volume(id).spec.external_id.clear()) => "",
        );
    }
}
