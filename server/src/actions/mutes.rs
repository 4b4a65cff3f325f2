//! Muting a finding. It sends nothing to Nomad, and is audited like any action.

use domain::finding::Finding;
use domain::plans::Run;
use domain::{Mute, View, redact};
use jiff::{SignedDuration, Timestamp};

use super::{Actions, Actor, Refusal};

const LONGEST: SignedDuration = SignedDuration::from_hours(30 * 24);
const LONGEST_REASON: usize = 200;

impl Actions {
    /// `view` is the actor's.
    pub async fn mute(
        &self,
        view: &View,
        id: &str,
        reason: &str,
        duration: SignedDuration,
        actor: &Actor,
    ) -> Result<Run, Refusal> {
        let reason = redact::text(&reason.split_whitespace().collect::<Vec<_>>().join(" "));
        if !(1..=LONGEST_REASON).contains(&reason.chars().count()) {
            return Err(Refusal::Invalid(format!("A mute needs a reason of 1 to {LONGEST_REASON} characters.")));
        } else if duration.as_secs() < 1 || duration > LONGEST {
            return Err(Refusal::Invalid("A mute lasts between 1s and 30d.".into()));
        }
        let finding = self.mutable(view, id, actor).await?;
        let whole = self.live()?.0.publisher.latest().report;
        let mute = Mute::new(&whole.findings, finding, reason, actor.name.clone(), Timestamp::now() + duration);
        self.set_mute(finding, Some(mute), view, actor)
    }

    pub async fn unmute(&self, view: &View, id: &str, actor: &Actor) -> Result<Run, Refusal> {
        let finding = self.mutable(view, id, actor).await?;
        if !self.live()?.0.publisher.memory().mutes.contains_key(&finding.thread) {
            return Err(Refusal::Invalid("That finding has no mute of its own. Its cause may have one.".into()));
        }
        self.set_mute(finding, None, view, actor)
    }

    /// A mute silences alerts for everyone, so reading the finding is not enough.
    async fn mutable<'a>(&self, view: &'a View, id: &str, actor: &Actor) -> Result<&'a Finding, Refusal> {
        self.why_no_mutes().map_or(Ok(()), |why| Err(Refusal::Off(why)))?;
        let finding = view.findings.get(id).ok_or(Refusal::NoSuchFinding)?;
        let namespace = finding.subject.namespace.as_deref().unwrap_or("default");
        if !view.sees_effects_of(finding) {
            Err(Refusal::Off("It has effects that your token may not read, so you cannot mute it.".into()))
        } else if !actor.may_register_in(namespace).await {
            Err(Refusal::Off(format!(
                "Muting needs csi-write-volume in namespace {namespace}, and Nomad did not grant it."
            )))
        } else {
            Ok(finding)
        }
    }

    fn set_mute(&self, finding: &Finding, mute: Option<Mute>, view: &View, actor: &Actor) -> Result<Run, Refusal> {
        let (watcher, store) = self.live()?;
        let (id, muted) = (uuid::Uuid::new_v4().simple().to_string(), mute.as_ref().map(|mute| &mute.muted));
        let run = Run {
            owner: actor.accessor.clone(),
            region: view.facts.cluster.region.clone(),
            ..Run::of_mute(id, finding, muted, actor.name.clone(), Timestamp::now())
        };
        store.record(&run)?;
        watcher.publisher.set_mute(&finding.thread, mute);
        // The keeper tries again, should this fail.
        let _ = store.save_memory(&watcher.publisher.memory());
        Ok(run)
    }
}
