//! Makes a plan from a fresh read, and holds it until it is applied or forgotten.

use domain::plans::{self, Intent, Plan, Run};
use domain::{Access, Action, Kind, Ref, Report};
use jiff::SignedDuration;

use super::actor::Actor;
use super::backend::{Actions, Backend};
use super::refusal::Refusal;
use crate::clock;
use crate::nomad::Request;

/// An expired plan is kept a while, so that its page can say that it expired.
const PLAN_MEMORY: SignedDuration = SignedDuration::from_hours(1);
const MOST_PLANS: usize = 1_000;
const LONGEST_DEADLINE: SignedDuration = SignedDuration::from_hours(24);

/// What an operator asked for, as the API and the command line take it.
pub struct Order {
    pub action: Action,
    pub namespace: Option<String>,
    /// For a node also its name, and for a node or an allocation the start of its ID.
    pub id: String,
    pub deadline: Option<SignedDuration>,
    pub follow: bool,
}

impl Actions {
    pub async fn plan(&self, order: Order, actor: &Actor) -> Result<Run, Refusal> {
        let report = match &self.backend {
            Backend::Recording(publisher) => publisher.latest().report,
            _ => self.live()?.0.read_afresh().await?,
        };
        // Only that read may have shown whose data folder this is.
        self.why_off()
            .map_or(Ok(()), |why| Err(Refusal::Off(why)))?;
        let id = uuid::Uuid::new_v4().simple().to_string();
        let intent = self.intent(&report, order, &id, &actor.access).await?;
        let (plan, now) = (
            self.spelt_plan(&report, &intent, &actor.access),
            clock::now(),
        );
        let run = Run::new(
            id.clone(),
            plan,
            actor.name.clone(),
            report.facts.cluster.region.clone(),
            now,
        );
        let run = Run {
            owner: actor.accessor.clone(),
            ..run
        };

        let mut planned = self.planned.lock().unwrap();
        planned.retain(|_, (_, run)| now.duration_since(run.planned_at) < PLAN_MEMORY);
        if planned.len() >= MOST_PLANS {
            let oldest = planned
                .values()
                .map(|(_, run)| run)
                .min_by_key(|run| run.planned_at)
                .map(|run| run.id.clone());
            planned.remove(&oldest.unwrap_or_default());
        }
        planned.insert(id, (intent, run.clone()));
        Ok(run)
    }

    async fn intent(
        &self,
        report: &Report,
        order: Order,
        id: &str,
        access: &Access,
    ) -> Result<Intent, Refusal> {
        if order
            .deadline
            .is_some_and(|deadline| deadline.as_secs() < 1 || deadline > LONGEST_DEADLINE)
        {
            return Err(Refusal::Invalid(
                "The deadline must be between 1s and 24h.".into(),
            ));
        }
        let mut intent =
            Intent::plain(order.action, order.target(report, access)?).ok_or_else(needs_no_plan)?;
        match &mut intent {
            Intent::DetachVolume { nonce, .. } => *nonce = id.into(),
            Intent::DrainNode { deadline, .. } => *deadline = order.deadline.unwrap_or(*deadline),
            Intent::EnableNode { follow, .. } => *follow = order.follow,
            _ => {}
        }
        self.read_saved_spec(&mut intent).await.map(|()| intent)
    }

    pub(super) async fn read_saved_spec(&self, intent: &mut Intent) -> Result<(), Refusal> {
        if let (Intent::RestoreVolume { volume, saved }, Backend::Live { store, .. }) =
            (intent, &self.backend)
        {
            let key = volume.key();
            *saved = store
                .with(move |folder| folder.saved_volume(&key))
                .await?
                .map(Box::new);
        }
        Ok(())
    }

    /// The domain's plan, with each call as Nomad's API spells it.
    pub(super) fn spelt_plan(&self, report: &Report, intent: &Intent, access: &Access) -> Plan {
        let mut plan = plans::plan(report, intent, access);
        for step in &mut plan.steps {
            step.call = step
                .work
                .call
                .as_ref()
                .map(|call| Request::of(call).to_string());
        }
        if matches!(
            self.backend,
            Backend::Live {
                knows_only_nomad: true,
                ..
            }
        ) {
            plan.ask_to_go_without_dashboard();
        }
        plan
    }

    /// A plan that is not in the audit log yet.
    pub fn pending(&self, id: &str) -> Option<Run> {
        self.planned
            .lock()
            .unwrap()
            .get(id)
            .map(|(_, run)| run.clone())
    }
}

impl Order {
    fn target(&self, report: &Report, access: &Access) -> Result<Ref, Refusal> {
        if self.id.is_empty() {
            return Err(Refusal::Invalid("The ID is empty.".into()));
        }
        let kind = self.action.target_kind().ok_or_else(needs_no_plan)?;
        let namespace = self
            .namespace
            .as_deref()
            .filter(|name| !name.is_empty())
            .unwrap_or("default");
        let named = Ref::new(kind, Some(namespace), &self.id);
        match kind {
            Kind::Allocation => report
                .allocation_called(&self.id, access)
                .cloned()
                .map_err(Refusal::Invalid),
            _ if !access.reads(&named) => Err(Refusal::Off(format!(
                "Your token may not read that {kind}, so it cannot plan an action on it."
            ))),
            Kind::Node if self.action == Action::ConfirmNodeStopped => report
                .doubtful_node_called(&self.id)
                .cloned()
                .map_err(Refusal::Invalid),
            Kind::Node => report
                .node_called(&self.id)
                .map(|node| node.this.clone())
                .map_err(Refusal::Invalid),
            Kind::Job | Kind::Volume if namespace == "*" => Err(Refusal::Invalid(
                "An action needs one namespace, not *.".into(),
            )),
            _ => Ok(named),
        }
    }
}

fn needs_no_plan() -> Refusal {
    Refusal::Invalid("A mute needs no plan. Use /api/v1/mutes.".into())
}
