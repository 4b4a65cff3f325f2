//! A grow's call, and its three goals: Nomad has the size, no claim was erased, and the provider
//! and the file system agree.

use jiff::Timestamp;

use super::progress::Progress::{self, Met, Missed, Waiting};
use crate::facts::VolumeSpec;
use crate::names::Ref;
use crate::report::Report;
use crate::state::VolumeReport;
use crate::text::{Sentence, bytes};

/// Nomad has no call for growing. It grows a volume that is sent again with a larger minimum, and
/// replaces most of the spec with what it is sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Growth {
    /// The volume as it is, with the new minimum and maximum. Its secret-looking values are masked
    /// until just before the call.
    pub spec: VolumeSpec,
    /// Whether to send it as `create`. After a `register` Nomad has the driver validate the volume,
    /// which can fail when the disk has grown already, so that is only for drivers that cannot
    /// create.
    pub by_create: bool,
}

impl Growth {
    pub fn volume(&self) -> Ref {
        Ref::volume(&self.spec.key)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.spec.capacity_min.unsigned_abs()
    }

    pub(super) fn progress(&self, report: &Report) -> Progress {
        let Some(volume) = report.volumes.get(&self.volume()) else {
            return Missed(say!("Nomad no longer lists {}.", self.volume()));
        };
        if let Some(behind) = nomad_is_behind(volume, self.bytes()) {
            return Waiting(behind);
        }
        let spec = volume.spec();
        if !spec.equals_as_registered(&self.spec)
            || spec.has_mount_flags != self.spec.has_mount_flags
        {
            return Missed(say!(
                "It has grown, but Nomad now has another spec than the one that was sent."
            ));
        }
        Met(say!("Nomad says {}.", bytes(spec.capacity.unsigned_abs())))
    }
}

fn nomad_is_behind(volume: &VolumeReport, wanted: u64) -> Option<Sentence> {
    match volume.spec().size() {
        Some(size) if size >= wanted => None,
        Some(size) if volume.is_larger_at_provider() => Some(say!(
            "The disk has grown to {}, but Nomad still says {}.",
            bytes(volume.size_at_provider()?),
            bytes(size)
        )),
        Some(size) => Some(say!("Nomad still says {}.", bytes(size))),
        None => Some(say!("Nomad has no size for it.")),
    }
}

/// Nomad ends a grow by writing back the record that it read at the start, which erases any claim
/// that was taken meanwhile. Such a claim may never have been seen, so this looks for its holder: an
/// allocation that has the volume, or is about to, without a claim.
pub(super) fn claims_kept(report: &Report, volume: &Ref) -> Progress {
    let Some(volume) = report.volumes.get(volume) else {
        return Missed(say!("Nomad no longer lists {}.", volume));
    };
    let mut unclaimed: Vec<_> = volume.disk.users().collect();
    unclaimed.retain(|user| user.claim.is_none() && user.volume.as_ref() == Some(&volume.this));
    // A holder that is stopping lets go of its claim a moment before it reports its end.
    if let Some(user) = unclaimed
        .iter()
        .find(|user| user.is_running() && user.is_wanted)
    {
        let text = "The grow has erased a claim: {} uses {} without one, so Nomad would let a second writer in.";
        return Missed(say!(text, user.describe(), &volume.this));
    }
    if let Some(user) = unclaimed.first() {
        return Waiting(say!(
            "The grow may have erased a claim. {}",
            user.still_there()
        ));
    }
    if let Some(starting) = report
        .starting_with(volume)
        .find(|it| volume.claim_of(&it.this).is_none())
    {
        let text = "Allocation {} of {} is starting with no claim. The grow may have erased it.";
        return Waiting(say!(text, &starting.this, &starting.job));
    }
    Met(say!("No claim was erased."))
}

/// Nomad, the provider and the file system all have the new size, as far as each can be seen.
#[derive(Clone, Debug)]
pub struct Agreement {
    pub volume: Ref,
    pub bytes: u64,
    /// What the provider said before this time is no news.
    pub since: Timestamp,
    /// Set if the file system is being measured. It must then be seen to be larger than this.
    pub file_system_above: Option<u64>,
}

impl Agreement {
    pub(super) fn progress(&self, report: &Report) -> Progress {
        match self.what_each_says(report) {
            Ok(each) => Met(Sentence::joined(each)),
            Err(behind) => Waiting(behind),
        }
    }

    /// The error says which of the three is behind.
    fn what_each_says(&self, report: &Report) -> Result<[Sentence; 3], Sentence> {
        let Some(volume) = report.volumes.get(&self.volume) else {
            return Err(say!("Nomad no longer lists {}.", &self.volume));
        };
        if let Some(behind) = nomad_is_behind(volume, self.bytes) {
            return Err(behind);
        }
        let nomad = say!(
            "{} has {} in Nomad.",
            &self.volume,
            bytes(volume.spec().capacity.unsigned_abs())
        );
        Ok([
            nomad,
            self.provider(volume)?,
            self.file_system(report, volume)?,
        ])
    }

    fn provider(&self, volume: &VolumeReport) -> Result<Sentence, Sentence> {
        let is_news = volume
            .provider
            .as_ref()
            .is_some_and(|word| word.asked_at >= self.since);
        match volume.size_at_provider() {
            Some(size) if size >= self.bytes => Ok(say!("Its provider says {}.", bytes(size))),
            Some(size) if is_news => Err(say!(
                "Nomad has the new size, but the provider still says {}.",
                bytes(size)
            )),
            _ => Ok(say!("Its provider has not confirmed that.")),
        }
    }

    fn file_system(&self, report: &Report, volume: &VolumeReport) -> Result<Sentence, Sentence> {
        let measured = report.facts.disks.file_systems.get(&volume.spec().key);
        match measured.filter(|it| it.disk_bytes >= Some(self.bytes)) {
            Some(it) if it.has_stayed_small || Some(it.bytes) <= self.file_system_above => {
                Err(say!(
                    "The disk has grown, but its file system still has {}.",
                    bytes(it.bytes)
                ))
            }
            Some(it) => Ok(say!("Its file system has {}.", bytes(it.bytes))),
            None if volume.claims.is_empty() => Ok(say!(
                "It is not mounted, so its file system grows only if the driver does that at the next mount."
            )),
            None if self.file_system_above.is_some() => Err(say!(
                "The disk has grown, but its file system has not been measured since."
            )),
            None => Ok(say!(
                "Nothing measures its file system, so check that with df."
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plans::Goal;
    use crate::testing::*;

    #[test]
    fn nomad_must_have_the_size_and_the_spec_that_were_sent() {
        let mut start = Scene::growable();
        start.volume("db").spec.context = topology("server=nas");
        start.volume("db").spec.has_mount_flags = true;
        start.volume("db").spec.capacity_min = 2 << 30;
        let goal = Goal::Grown(
            Growth {
                spec: start.volume("db").spec.clone(),
                by_create: true,
            }
            .into(),
        );
        cases!(s = start, s.progress(&goal);
            "not yet": () => "waiting | still says 1.0 GiB",
            "only the disk": s.size_at_provider("db", 2_048) => "waiting | has grown to 2.0 GiB",
            "grown": s.size("db", 2_048) => "met",
            "rounded up": s.size("db", 3_072) => "met | 3.0 GiB",
            "without its context": s.size("db", 2_048).volume("db").spec.context.clear() => "missed | another spec",
            "without its flags": s.size("db", 2_048).volume("db").spec.has_mount_flags = false => "missed | another spec",
            "gone": s.deregister("db") => "missed",
            "unread": s.size("db", 2_048).hide_claims("db") => "waiting",
        );
    }

    #[test]
    fn an_erased_claim_is_found_by_its_holder() {
        cases!(s = Scene::growable(), s.progress(&Goal::ClaimsKept(volume("db")));
            "kept": () => "met",
            "released in good order": s.exit("a2", 1) => "met",
            "erased": s.release("a2") => "missed | a2 of db on n0 | second writer",
            "a reader's": s.read_in("db", AccessMode::SingleNodeReaderOnly).release("a2") => "missed",
            "of a holder that is starting": s.wait("a2", 1).release("a2") => "waiting | is starting with no claim",
            "a new one that stands": s.wait("a2", 1) => "met",
            "of a holder that is stopping": s.signal("a2", 1).release("a2") => "waiting",
            "unread": s.hide_claims("db") => "waiting",
        );
    }

    #[test]
    fn each_size_that_can_be_seen_must_agree() {
        let start = Scene::growable()
            .file_system("db", 960, 1_024)
            .size("db", 1_100)
            .clone();
        let goal = |since, file_system_above| {
            Goal::SizesAgree(Agreement {
                volume: volume("db"),
                bytes: 1_100 << 20,
                since,
                file_system_above,
            })
        };
        cases!(s = start.clone(), s.progress(&goal(ago(5), Some(960 << 20)));
            "not measured since": () => "waiting | not been measured",
            "as small as before": s.file_system("db", 960, 1_100) => "waiting | still has 960.0 MiB",
            "grown": s.file_system("db", 1_030, 1_100) => "met | provider has not confirmed | file system has 1.0 GiB",
            "all three": s.file_system("db", 1_030, 1_100).size_at_provider("db", 1_100) => "met | provider says 1.1 GiB",
            "a provider behind": s.file_system("db", 1_030, 1_100).size_at_provider("db", 1_024) => "waiting | provider still says",
            "unmounted meanwhile": s.exit("a2", 1) => "met | not mounted",
        );
        cases!(s = start, s.progress(&goal(ago(-5), None));
            "nothing measures it": () => "met | check that with df",
            "a provider that was not asked since": s.size_at_provider("db", 1_024) => "met | has not confirmed",
            "found small after all": s.file_system("db", 400, 1_100) => "waiting",
        );
    }
}
