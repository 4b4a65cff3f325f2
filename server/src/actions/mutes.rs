//! Muting a finding. It sends nothing to Nomad, and is audited like any action.

use domain::diagnosis::{Finding, mutes};
use domain::plans::Run;
use domain::{Mute, View, WriteRight};
use jiff::SignedDuration;

use super::actor::Actor;
use super::backend::Actions;
use super::refusal::Refusal;
use super::signature::Signature;
use crate::clock;

const LONGEST: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Actions {
    /// `view` is the actor's.
    pub async fn mute(
        &self,
        view: &View,
        id: &str,
        signature: Signature,
        duration: SignedDuration,
        actor: &Actor,
    ) -> Result<Run, Refusal> {
        let Some(reason) = signature.reason.clone() else {
            return Err(Refusal::Invalid("A mute needs a reason.".into()));
        };
        if duration.as_secs() < 1 || duration > LONGEST {
            return Err(Refusal::Invalid("A mute lasts between 1s and 30d.".into()));
        }
        let finding = view.findings.get(id);
        self.check_mutable(view, finding)?;
        let (finding, whole) = (
            finding.ok_or(Refusal::NoSuchFinding)?,
            self.for_mutes()?.0.publisher.latest().report,
        );
        actor
            .require(&WriteRight::to_mute(&finding.subject), "Muting")
            .await?;
        let mute = mutes::cover(
            &whole.findings,
            finding,
            reason,
            signature.of(actor),
            clock::now() + duration,
        );
        let run = Run::of_mute(new_id(), &mute, clock::now());
        self.set_mute(&finding.trouble_id, Some(mute), run, view, actor)
            .await
    }

    /// Its finding may have gone.
    pub async fn unmute(&self, view: &View, id: &str, actor: &Actor) -> Result<Run, Refusal> {
        let finding = view.findings.get(id);
        self.check_mutable(view, finding)?;
        let memory = self.for_mutes()?.0.publisher.memory();
        let mut all = view.mutes_in_sight(&memory);
        let own = all.find(|(trouble_id, mute)| {
            finding.map_or(mute.muted.finding == id, |it| it.trouble_id == **trouble_id)
        });
        let (trouble_id, mute) = own.ok_or(match finding {
            Some(_) => Refusal::Invalid(
                "That finding has no mute of its own. Its cause may have one.".into(),
            ),
            None => Refusal::NoSuchFinding,
        })?;
        actor
            .require(&WriteRight::to_mute(&mute.subject), "Muting")
            .await?;
        self.set_mute(
            trouble_id,
            None,
            Run::of_unmute(new_id(), mute, actor.name.clone(), clock::now()),
            view,
            actor,
        )
        .await
    }

    fn check_mutable(&self, view: &View, finding: Option<&Finding>) -> Result<(), Refusal> {
        let why = if self.for_mutes()?.0.publisher.latest().preview.is_some() {
            "csiwatch is still reading Nomad, and cannot tell yet what a mute would cover.".into()
        } else if let Some(why) = finding.and_then(|it| view.why_effects_bar_a_mute(it)) {
            why
        } else {
            return Ok(());
        };
        Err(Refusal::Off(why))
    }

    /// A test message pages someone, so it takes what a mute does.
    pub async fn admit_test(&self, actor: &Actor) -> Result<(), Refusal> {
        self.for_mutes()?;
        actor
            .require(&WriteRight::Volumes("default".into()), "A test message")
            .await
    }

    async fn set_mute(
        &self,
        trouble_id: &str,
        mute: Option<Mute>,
        run: Run,
        view: &View,
        actor: &Actor,
    ) -> Result<Run, Refusal> {
        let (watcher, store) = self.for_mutes()?;
        let run = Run {
            owner: actor.accessor.clone(),
            region: view.cluster.region.clone(),
            ..run
        };
        let run = store
            .with(|folder| folder.record(&run).map(|()| run))
            .await?;
        watcher.publisher.set_mute(trouble_id, mute);
        watcher.publisher.announce_change();
        // The keeper tries again, should this fail.
        let memory = watcher.publisher.memory();
        let _ = store.with(move |folder| folder.save_memory(&memory)).await;
        Ok(run)
    }
}

fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
