//! Makes a plan from a fresh read, and holds it until it is applied or forgotten.

use domain::plans::{self, Action, Intent, Run};
use domain::{Access, Kind, Ref, Report};
use jiff::{SignedDuration, Timestamp};

use super::{Actions, Actor, Backend, Refusal};

/// An expired plan is kept a while, so that its page can say that it expired.
const PLAN_MEMORY: SignedDuration = SignedDuration::from_hours(1);
const MOST_PLANS: usize = 1_000;
const LONGEST_DEADLINE: SignedDuration = SignedDuration::from_hours(24);

pub struct Request {
    pub action: Action,
    pub namespace: Option<String>,
    /// For a node, also its name or the start of its ID.
    pub id: String,
    pub deadline: Option<SignedDuration>,
    pub follow: bool,
}

impl Actions {
    pub async fn plan(&self, request: Request, actor: &Actor) -> Result<Run, Refusal> {
        let report = match &self.backend {
            Backend::Recording(publisher) => publisher.latest().report,
            _ => self.live()?.0.read_afresh().await?,
        };
        // Only that read may have shown whose data folder this is.
        self.why_off().map_or(Ok(()), |why| Err(Refusal::Off(why)))?;
        let id = uuid::Uuid::new_v4().simple().to_string();
        let intent = Intent { nonce: id.clone(), ..self.intent(&report, request, &actor.access)? };
        let now = Timestamp::now();
        let run = Run::new(
            id.clone(),
            plans::plan(&report, &intent),
            actor.name.clone(),
            report.facts.cluster.region.clone(),
            now,
        );
        let run = Run { owner: actor.accessor.clone(), ..run };

        let mut planned = self.planned.lock().unwrap();
        planned.retain(|_, (_, run)| now.duration_since(run.planned_at) < PLAN_MEMORY);
        if planned.len() >= MOST_PLANS {
            let oldest =
                planned.values().map(|(_, run)| run).min_by_key(|run| run.planned_at).map(|run| run.id.clone());
            planned.remove(&oldest.unwrap_or_default());
        }
        planned.insert(id, (intent, run.clone()));
        Ok(run)
    }

    fn intent(&self, report: &Report, request: Request, access: &Access) -> Result<Intent, Refusal> {
        let deadline = request.deadline.unwrap_or(Intent::DEFAULT_DEADLINE);
        if request.id.is_empty() {
            return Err(Refusal::Invalid("The ID is empty.".into()));
        } else if deadline.as_secs() < 1 || deadline > LONGEST_DEADLINE {
            return Err(Refusal::Invalid("The deadline must be between 1s and 24h.".into()));
        }
        let kind =
            request.action.target_kind().ok_or(Refusal::Invalid("A mute needs no plan. Use /api/v1/mutes.".into()))?;
        if !access.reads(&Ref::new(
            kind,
            request.namespace.as_deref().filter(|it| !it.is_empty()).or(Some("default")),
            &request.id,
        )) {
            return Err(Refusal::Off(format!(
                "Your token may not read that {kind}, so it cannot plan an action on it."
            )));
        }
        let target = match (kind, request.namespace.as_deref().filter(|name| !name.is_empty())) {
            (Kind::Node, _) => report.node_called(&request.id).map_err(Refusal::Invalid)?.this.clone(),
            (_, Some("*")) => return Err(Refusal::Invalid("An action needs one namespace, not *.".into())),
            (kind, namespace) => Ref::new(kind, namespace.or(Some("default")), &request.id),
        };
        let saved = match &self.backend {
            Backend::Live { store, .. } if request.action == Action::RestoreVolume => {
                store.saved_volume(&target.key())?
            }
            _ => None,
        };
        Ok(Intent {
            deadline,
            saved,
            follow: request.follow,
            access: access.clone(),
            ..Intent::new(request.action, target)
        })
    }

    /// A plan that is not in the audit log yet.
    pub fn pending(&self, id: &str) -> Option<Run> {
        self.planned.lock().unwrap().get(id).map(|(_, run)| run.clone())
    }
}
