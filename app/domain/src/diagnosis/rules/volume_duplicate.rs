//! `volume-duplicate`: a disk that allows one writer is registered as several volumes that can be written.

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::Source;
use crate::state::{DiskUser, VolumeReport};
use crate::text::count;

pub const RULE: Rule = Rule {
    code: Code::VolumeDuplicate,
    title: "{} is the same disk as another volume",
    needs: &[Source::Volumes],
    caused_by: &[Code::TwoWritersPossible, Code::VolumeDuplicate],
    impact: None,
    flags: &[],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let mut all = Vec::new();
    for disk in context.state.disks() {
        // If every volume of a disk allows many writers, sharing is what the storage is for.
        if !disk.one_writer || disk.volumes.len() < 2 {
            continue;
        }
        let mut duplicates = context.state.volumes.pick(&disk.volumes);
        duplicates.retain(|volume| volume.spec().allows_writing());
        if duplicates.len() > 1 {
            all.extend(findings(context, &duplicates));
        }
    }
    all
}

/// Each volume gets a finding, so that its page shows it. The others follow from the first, so that they read as one problem.
fn findings(context: &Context, duplicates: &[&VolumeReport]) -> Vec<Finding> {
    let written = duplicates.iter().filter(|it| is_written(it));
    let severity = Severity::critical_if(written.count() > 1);
    let mut findings: Vec<Finding> = Vec::new();
    for (position, volume) in duplicates.iter().enumerate() {
        let other = if position == 0 {
            duplicates[1]
        } else {
            duplicates[0]
        };
        let since = context.since(RULE.code, &volume.this, None);
        let text = "Volumes {} and {} are the same disk. Nomad does not know that, and will let both be written at once.";
        let summary = say!(text, &volume.this, &other.this);
        let two_writers = context.earlier_finding(&[Code::TwoWritersPossible], &volume.this);
        let finding = RULE
            .finding(severity, &volume.this, since, summary)
            .related([&other.this])
            .because(findings.first().or(two_writers))
            .evidence(evidence(volume, other))
            .remedies(remedies(volume, other));
        findings.push(finding);
    }
    findings
}

/// The writers of the disk that use it under this volume's ID.
fn writers_of(volume: &VolumeReport) -> impl Iterator<Item = &DiskUser> {
    volume
        .disk
        .writers
        .iter()
        .filter(|it| it.volume.as_ref() == Some(&volume.this))
}

fn is_written(volume: &VolumeReport) -> bool {
    writers_of(volume).next().is_some()
}

fn evidence(volume: &VolumeReport, other: &VolumeReport) -> Vec<Evidence> {
    let mut evidence = Vec::new();
    let name = &volume.spec().name;
    if !name.is_empty() && *name == other.spec().name {
        let text = "Both have the name {}. A provider knows no namespaces, and gives the same disk to whoever creates that name again.";
        evidence.push(Evidence::new(say!(text, name)).sourced_from([&volume.this, &other.this]));
    }
    for each in [volume, other] {
        let writers = count(writers_of(each).count(), "writer");
        let text = "{} has external ID {} and {}.";
        let text = say!(text, &each.this, &each.spec().external_id, writers);
        evidence.push(Evidence::new(text));
    }
    evidence
}

fn remedies(volume: &VolumeReport, other: &VolumeReport) -> Vec<Remedy> {
    // The volume that was registered second gives way, unless it is the only one in use.
    let spare = std::cmp::max_by_key(volume, other, |&it| {
        (!is_written(it), it.facts.create_index, &it.this)
    });
    let mut remedies = Vec::new();
    if is_written(volume) && is_written(other) {
        for job in writers_of(spare).filter_map(|it| it.job.as_ref()) {
            let text = say!("Stop {} now, so that the disk has one writer.", job);
            remedies.push(Remedy::action(text, Action::StopJob, job));
        }
    }
    // A job can use only the volumes of its own namespace.
    let first = if volume.this.namespace == other.this.namespace {
        "Point every job at the other volume"
    } else {
        "Create a volume with a name that no other has, and give it to the jobs of this one"
    };
    let text = "{}. Then deregister {}. Never delete it: that destroys the disk.";
    let text = say!(text, first, &spare.this);
    remedies.push(Remedy::nomad(text, "volume deregister", &spare.this));
    remedies
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_two_writable_volumes_of_one_disk() {
        cases!(s = Scene::usual().twin("twin"), describe_findings(&s, Code::VolumeDuplicate);
            "one is written": ()
                => "warning db, warning twin from volume-duplicate | db and twin are the same \
                    | twin and db are the same | deregister twin. | !deregister -namespace default db]",
            "both are": s.and_place("twin", "n1") => "critical db from two-writers-possible, critical twin from volume-duplicate | [stop-job twin]",
            "one name in two namespaces": s.deregister("twin").twin("covert").and_place("covert", "n1").with(|s| ["db", "covert"].into_iter().for_each(|id| s.volume(id).spec.name = "pg".into())).volume("covert").create_index = 9
                => "critical covert-team/covert from two-writers-possible, critical db from volume-duplicate | Both have the name pg | [stop-job covert-team/covert] \
                    | a name that no other has | !deregister -namespace default db]",
            "one is read": s.and_place("twin", "n1").claims("twin")[0].mode = ClaimMode::Read
                => "warning db, warning twin from volume-duplicate",
            "one is shared": s.share("db") => "warning db, warning twin from volume-duplicate",
            "both are shared": s.share("db").share("twin") => "",
            "read-only": s.volume("twin").spec.capabilities[0].access_mode = AccessMode::MultiNodeReaderOnly => "",
            "two folders": ["db", "twin"].map(|id| s.volume(id).spec.context = topology(&format!("path=/{id}"))) => "",
            "no external ID": ["db", "twin"].map(|id| s.volume(id).spec.external_id.clear()) => "",
        );
    }
}
