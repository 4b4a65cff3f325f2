use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::state::VolumeReport;
use crate::text::count;

pub fn check(context: &Context) -> Vec<Finding> {
    let mut all = Vec::new();
    // Where every volume admits many writers, sharing is what the storage is for.
    for disk in context
        .state
        .disks()
        .filter(|disk| disk.one_writer && disk.volumes.len() > 1)
    {
        let mut twins = context.state.volumes.pick(&disk.volumes);
        twins.retain(|volume| volume.spec().allows_writing());
        if twins.len() > 1 {
            all.extend(findings(context, &twins));
        }
    }
    all
}

/// One for each volume, so that each page shows it. The rest follow from the first, so that it reads as one problem.
fn findings(context: &Context, twins: &[&VolumeReport]) -> Vec<Finding> {
    let writers = |volume: &VolumeReport| {
        volume
            .disk
            .writers
            .iter()
            .filter(|it| it.volume.as_ref() == Some(&volume.this))
            .count()
    };
    let severity =
        Severity::critical_if(twins.iter().filter(|volume| writers(volume) > 0).count() > 1);
    let mut findings: Vec<Finding> = Vec::new();
    for (position, volume) in twins.iter().enumerate() {
        let other = twins[usize::from(position == 0)];
        let since = context
            .index
            .clock
            .since(Finding::id_of(Code::VolumeDuplicate, &volume.this), None);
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
        // The one that came second gives way, unless it alone is in use.
        let spare = [*volume, other]
            .into_iter()
            .max_by_key(|it| (writers(it) == 0, it.facts.create_index, &it.this));
        let (spare, is_written_twice) = (
            spare.unwrap_or(other),
            writers(volume) > 0 && writers(other) > 0,
        );
        let has_one_name =
            !volume.spec().name.is_empty() && volume.spec().name == other.spec().name;
        let by_name = has_one_name.then(|| {
            let text = "Both have the name {}. A provider knows no namespaces, and gives the same disk to whoever creates that name again.";
            Evidence::new(say!(text, &volume.spec().name)).drawn_from([&volume.this, &other.this])
        });
        let finding = Finding::new(
            Code::VolumeDuplicate,
            severity,
            &volume.this,
            since,
            summary,
        )
        .related([&other.this])
        .because(
            findings
                .first()
                .or(context.earlier(&[Code::TwoWritersPossible], &volume.this)),
        );
        let can_share = volume.this.namespace == other.this.namespace;
        findings.push(
            finding
                .evidence(by_name)
                .evidence(evidence)
                .remedies(remedies(spare, is_written_twice, can_share)),
        );
    }
    findings
}

/// `can_share` is whether the jobs of one could use the other, which they cannot across namespaces.
fn remedies(spare: &VolumeReport, is_written_twice: bool, can_share: bool) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    let writers = spare
        .disk
        .writers
        .iter()
        .filter(|it| is_written_twice && it.volume.as_ref() == Some(&spare.this));
    for job in writers.flat_map(|writer| &writer.job) {
        remedies.push(Remedy::action(
            say!("Stop {} now, so that the disk has one writer.", job),
            Action::StopJob,
            job,
        ));
    }
    let first = match can_share {
        true => "Point every job at the other volume",
        false => {
            "Create a volume with a name that no other has, and give it to the jobs of this one"
        }
    };
    let text = say!(
        "{}. Then deregister {}. Never delete it: that destroys the disk.",
        first,
        &spare.this
    );
    remedies.push(Remedy::nomad(text, "volume deregister", &spare.this));
    remedies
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
            "both are": s.and("twin", "n1") => "critical db from two-writers-possible, critical twin from volume-duplicate | [stop-job twin]",
            "one name in two namespaces": s.deregister("twin").twin("covert").and("covert", "n1").with(|s| ["db", "covert"].into_iter().for_each(|id| s.volume(id).spec.name = "pg".into())).volume("covert").create_index = 9
                => "critical covert-team/covert from two-writers-possible, critical db from volume-duplicate | Both have the name pg | [stop-job covert-team/covert] \
                    | a name that no other has | !Point every job | !deregister db.",
            "one is read": s.and("twin", "n1").claims("twin")[0].mode = ClaimMode::Read
                => "warning db, warning twin from volume-duplicate",
            "one is shared": s.share("db") => "warning db, warning twin from volume-duplicate",
            "both are shared": s.share("db").share("twin") => "",
            "read-only": s.volume("twin").spec.capabilities[0].access_mode = AccessMode::MultiNodeReaderOnly => "",
            "two folders": ["db", "twin"].map(|id| s.volume(id).spec.context = topology(&format!("path=/{id}"))) => "",
            "no external ID": ["db", "twin"].map(|id| s.volume(id).spec.external_id.clear()) => "",
        );
    }
}
