//! Who is hurt, and what is unwell with no finding to show for it.

use super::seen::{Excuses, View};
use crate::access::Access;
use crate::code::Severity;
use crate::diagnosis::{Accounts, Finding, causes};
use crate::health::Health;
use crate::names::{Natural, Ref};
use crate::table::HashSet;
use crate::text::{Sentence, count};

/// "volume db". A list of thousands words only the few that it shows.
struct Kinded<'a>(&'a Ref);

impl From<Kinded<'_>> for Sentence {
    fn from(Kinded(object): Kinded) -> Self {
        say!("{} {}", object.kind.to_string(), object)
    }
}

impl View {
    fn hurt_jobs(&self) -> &[(Health, Ref)] {
        self.hurt_jobs.get_or_init(|| {
            let accounts = Accounts::new(
                &self.cut,
                self.findings.iter().filter(|it| it.muted.is_none()),
            );
            let unwell = self
                .jobs
                .iter()
                .filter(|it| matches!(it.health, Health::Down | Health::Degraded));
            let hurt = unwell.filter(|it| !it.volumes.is_empty() && accounts.covers_job(it));
            let mut jobs: Vec<_> = hurt.map(|it| (it.health, it.this.clone())).collect();
            jobs.sort_by(|a, b| (a.0, Natural(&a.1.id)).cmp(&(b.0, Natural(&b.1.id))));
            jobs
        })
    }

    fn excuses(&self) -> &Excuses {
        self.excuses.get_or_init(|| {
            if *self.access() == Access::Everything || self.unexplained.is_empty() {
                return Excuses {
                    within_grace: self.unexplained.clone(),
                    out_of_sight: None,
                };
            }
            let whole = &self.whole;
            let passing: HashSet<_> = Accounts::new(whole, whole.findings.iter())
                .left_over()
                .into_iter()
                .collect();
            let (within_grace, explained): (Vec<_>, Vec<_>) = self
                .unexplained
                .iter()
                .cloned()
                .partition(|it| passing.contains(it));
            let hidden = whole
                .findings
                .iter()
                .filter(|it| it.severity != Severity::Info)
                .map(|it| &it.subject);
            let rights = self
                .access()
                .rights_to_read(hidden)
                .unwrap_or("csi-read-volume in another namespace".into());
            Excuses {
                within_grace,
                out_of_sight: (!explained.is_empty()).then_some((explained, rights)),
            }
        })
    }

    /// The verdict, by whom it hurts where that is anyone.
    pub fn headline(&self) -> Sentence {
        let jobs = self.hurt_jobs();
        let Some((worst, _)) = jobs
            .first()
            .filter(|_| matches!(self.summary.health, Health::Down | Health::Degraded))
        else {
            return self.summary.headline().into();
        };
        let hurt = &jobs[..jobs.partition_point(|(health, _)| health == worst)];
        let who = if hurt.len() > 2 {
            count(hurt.len(), "job").into()
        } else {
            Sentence::all(hurt.iter().map(|(_, job)| job))
        };
        let what = match (worst, hurt.len()) {
            (Health::Down, 1) => "has no working storage",
            (Health::Down, _) => "have no working storage",
            (_, 1) => "has trouble with its storage",
            _ => "have trouble with their storage",
        };
        say!("{} {}", who, what)
    }

    /// A writer in doubt may be harming its disk, whatever has become of its job.
    pub fn hurts_a_job(&self) -> bool {
        !self.hurt_jobs().is_empty() || self.doubts().any(|it| it.is_a_finding())
    }

    /// The writers in doubt of which no finding tells.
    pub fn quiet_doubts(&self) -> Option<Sentence> {
        let doubts: Vec<_> = self.doubts().filter(|it| !it.is_a_finding()).collect();
        let nodes = Ref::by_name(doubts.iter().flat_map(|it| &it.writer.node));
        let place = if nodes.is_empty() {
            Sentence::default()
        } else {
            say!(" on {}", Sentence::list(nodes))
        };
        let text = "In doubt: {}{}. That is no finding while a disk has no volume, or allows many writers.";
        (!doubts.is_empty()).then(|| say!(text, count(doubts.len(), "former writer"), place))
    }

    pub fn within_grace(&self) -> Option<Sentence> {
        let objects = Some(&self.excuses().within_grace).filter(|it| !it.is_empty())?;
        Some(say!(
            "Unwell, but still within the grace period: {}.",
            Sentence::list(objects.iter().map(Kinded))
        ))
    }

    /// What is unwell for a reason that the viewer may not read.
    pub fn out_of_sight(&self) -> Option<Sentence> {
        let (objects, rights) = self.excuses().out_of_sight.as_ref()?;
        let objects = Sentence::list(objects.iter().map(Kinded));
        Some(say!(
            "Unwell for a reason that is hidden from you: {}. To see it, your token needs {}.",
            objects,
            rights
        ))
    }

    /// The rights that would show the finding's root cause, if that is hidden.
    pub fn right_to_see_cause(&self, finding: &Finding) -> Option<String> {
        let all = &self.whole.findings;
        self.access()
            .rights_to_read([&causes::root_of(all, all.get(&finding.id)?).subject])
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_headline_says_who_is_hurt() {
        cases!(s = Scene::usual(), s.view(&Access::Everything).headline().to_string();
            "nobody": () => "Storage is healthy",
            "no job": s.fail("a1", 99) => "Some storage is degraded",
            "one": s.end("a2", 99) => "db has no working storage",
            "two": s.writer("web", "n0").crash("n0", 99) => "db and web have no working storage",
            "more": s.writer("web", "n0").writer("x", "n0").crash("n0", 99) => "3 jobs have no working storage",
            "it runs on": s.fail("a0", 99) => "db has trouble with its storage",
            "old facts": s.end("a2", 99).go_stale() => "Storage health is unknown",
        );
    }

    #[test]
    fn a_viewer_is_told_what_is_hidden_and_which_right_shows_it() {
        let rights = |jobs: bool| {
            let default = || ["default".into()].into();
            let (jobs, volumes) = if jobs {
                (default(), Default::default())
            } else {
                (Default::default(), default())
            };
            Access::Only(Rights {
                jobs,
                volumes,
                ..Rights::default()
            })
        };
        let outline = |s: &Scene| {
            let view = s.view(&rights(false));
            format!(
                " | {} {}",
                view.within_grace().unwrap_or_default(),
                view.out_of_sight().unwrap_or_default()
            )
        };
        cases!(s = Scene::with_controller(), outline(&s);
            "a moment ago": s.fail("a0", 5) => " | grace period: volume db | !hidden",
            "long ago": s.fail("a0", 99) => " | hidden from you: volume db | needs read-job in namespace default and the plugin policy read | !grace",
        );
        let view = Scene::usual().fail("a0", 99).view(&rights(true));
        let effect = view.findings.get("consumer-without-plugin:a2").unwrap();
        assert_eq!(
            view.right_to_see_cause(effect).unwrap(),
            "the plugin policy read"
        );
        let view = Scene::usual().end("a2", 99).view(&rights(true));
        let steps = joined(
            view.findings
                .iter()
                .flat_map(|it| &*it.remedies)
                .map(|it| &it.text),
        );
        assert!(
            view.findings.iter().all(|it| !it.remedies.is_empty()),
            "{steps}"
        );
    }
}
