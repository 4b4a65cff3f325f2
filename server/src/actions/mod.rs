//! The one way in which csiwatch writes to Nomad: plan, confirm, read afresh and plan again, audit, apply,
//! read back. The browser, the API and `csiwatch fix` all come through here.

mod mutes;
mod refusal;
mod runner;
mod secrets;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use domain::finding::Remedy;
use domain::plans::{self, Action, Intent, Run, RunState};
use domain::{Access, Kind, Ref, Report};
use jiff::{SignedDuration, Timestamp};
pub use refusal::Refusal;
use runner::{Runner, Writer};
pub use secrets::Unsaved;

use crate::nomad::Client;
use crate::store::{self, Store};
use crate::watch::{Publisher, Watcher};

/// An expired plan is kept a while, so that its page can say that it expired.
const PLAN_MEMORY: SignedDuration = SignedDuration::from_hours(1);
const MOST_PLANS: usize = 1_000;
const LONGEST_DEADLINE: SignedDuration = SignedDuration::from_hours(24);

pub enum Backend {
    /// `needs_acls` when other machines can reach csiwatch, and nobody said that all of them may act.
    Live { watcher: Arc<Watcher>, store: Arc<Store>, needs_acls: bool },
    /// Plans can be viewed but not applied.
    Recording(Arc<Publisher>),
    /// Says why.
    Off(String),
}

pub struct Actions {
    backend: Backend,
    /// Until they are in the audit log.
    planned: Mutex<HashMap<String, (Intent, Run)>>,
}

pub struct Request {
    pub action: Action,
    pub namespace: Option<String>,
    /// For a node, also its name or the start of its ID.
    pub id: String,
    pub deadline: Option<SignedDuration>,
}

/// Who acts.
#[derive(Clone)]
pub struct Actor {
    /// For the audit log.
    pub name: String,
    pub accessor: Option<String>,
    /// With the actor's own token. Guards read with the watcher's, so that they see everything.
    pub nomad: Option<Client>,
    pub access: Access,
}

#[derive(Default)]
pub struct Confirmation {
    pub typed: String,
    pub acknowledged: Vec<String>,
    pub unsaved: Unsaved,
}

impl Actions {
    pub fn new(backend: Backend) -> Arc<Self> {
        Arc::new(Self { backend, planned: Mutex::default() })
    }

    /// Why no plan can be made, if none can.
    pub fn why_off(&self) -> Option<String> {
        self.live().err().filter(|_| !matches!(self.backend, Backend::Recording(_))).map(|refusal| refusal.to_string())
    }

    pub fn why_no_mutes(&self) -> Option<String> {
        let recording = matches!(self.backend, Backend::Recording(_)).then(|| "A recording cannot be muted.".into());
        recording.or(self.why_off())
    }

    fn live(&self) -> Result<(&Arc<Watcher>, &Arc<Store>), Refusal> {
        match &self.backend {
            Backend::Live { store, .. } if store.is_foreign() => Err(Refusal::Off(format!("Actions are off, because {}.", store::Error::Foreign))),
            Backend::Live { watcher, needs_acls: true, .. } if watcher.publisher.latest().has_acls != Some(true) => Err(Refusal::Off(
                "Actions are off, because other machines can reach csiwatch and Nomad has no ACLs. --allow-actions lets all of them act.".into(),
            )),
            Backend::Live { watcher, store, .. } => Ok((watcher, store)),
            Backend::Recording(_) => {
                Err(Refusal::Off("This is a recording, so a plan can be viewed but not applied.".into()))
            }
            Backend::Off(why) => Err(Refusal::Off(why.clone())),
        }
    }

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
        Ok(Intent { deadline, saved, access: access.clone(), ..Intent::new(request.action, target) })
    }

    /// A plan that is not in the audit log yet.
    pub fn pending(&self, id: &str) -> Option<Run> {
        self.planned.lock().unwrap().get(id).map(|(_, run)| run.clone())
    }

    /// Why an allowed plan cannot be applied now, if it cannot.
    pub fn obstacle(&self, run: &Run) -> Option<Refusal> {
        self.live().err().or(run.has_expired(Timestamp::now()).then_some(Refusal::Expired))
    }

    /// Returns once the action has started. It goes on in a task of its own, whatever becomes of the caller.
    pub async fn apply(self: &Arc<Self>, id: &str, confirmation: Confirmation, actor: &Actor) -> Result<Run, Refusal> {
        let (intent, run) = self.take(id, &confirmation, actor)?;
        let writer = Writer {
            nomad: actor.nomad.clone().unwrap_or(self.live()?.0.nomad.clone()),
            unsaved: confirmation.unsaved,
        };
        let actions = self.clone();
        let started = tokio::spawn(async move {
            let id = run.id.clone();
            let started = actions.start(intent, run, writer).await;
            let mut planned = actions.planned.lock().unwrap();
            match &started {
                Ok(_) | Err(Refusal::Changed(_)) => drop(planned.remove(&id)),
                // Nothing was sent or logged, so it may be tried again.
                Err(_) => planned.get_mut(&id).into_iter().for_each(|(_, run)| run.state = RunState::Planned),
            }
            started
        });
        started.await.expect("starting an action does not panic")
    }

    /// Claims a plan for one caller, which is what makes a double click run it once.
    fn take(&self, id: &str, confirmation: &Confirmation, actor: &Actor) -> Result<(Intent, Run), Refusal> {
        let (_, store) = self.live()?;
        let mut planned = self.planned.lock().unwrap();
        let Some((intent, run)) = planned.get_mut(id) else {
            return Err(if store.run(id)?.is_some() { Refusal::Used } else { Refusal::NoSuchPlan });
        };
        if run.owner != actor.accessor {
            return Err(Refusal::NotYours);
        } else if run.state != RunState::Planned {
            return Err(Refusal::Used);
        } else if let Some(blocker) = run.plan.blockers.first() {
            return Err(Refusal::Blocked(blocker.text.clone()));
        } else if let Some(obstacle) = self.obstacle(run) {
            return Err(obstacle);
        }
        run.plan.check_confirmation(&confirmation.typed, &confirmation.acknowledged)?;
        run.state = RunState::Running;
        Ok((intent.clone(), run.clone()))
    }

    async fn start(&self, mut intent: Intent, mut run: Run, writer: Writer) -> Result<Run, Refusal> {
        let (watcher, store) = self.live()?;
        let gate = store.gate().await?;
        store.close_interrupted()?;
        if let Some(other) =
            store.unfinished_runs()?.iter().find(|it| it.plan.target == intent.target && !it.state.is_over())
        {
            return Err(Refusal::Busy(other.plan.action));
        }
        if intent.saved.is_some() {
            intent.saved = store.saved_volume(&intent.target.key())?;
        }
        let report = watcher.read_afresh().await?;
        let fresh = plans::plan(&report, &intent);
        run.started_at = Some(Timestamp::now());
        if let Some(difference) = run.plan.difference(&fresh) {
            let refusal = Refusal::Changed(difference);
            run.finish(RunState::Refused, refusal.sentence(), Timestamp::now());
            run.next = vec![Remedy::action("Look at a new plan.", intent.action, &intent.target)];
            store.record(&run)?;
            watcher.publisher.nudge();
            return Err(refusal);
        }
        run.plan = fresh;
        let alive = store.try_lock(&run.id)?.ok_or(Refusal::Used)?;
        store.record(&run)?;
        tracing::info!("{} {} by {}: started as {}", intent.action, intent.target.path(), run.actor, run.id);
        tokio::spawn(Runner::new(watcher.clone(), store.clone(), run.clone(), writer, report, gate).run(alive));
        Ok(run)
    }

    /// The action stops at its next step or wait, and retreats to a safe state.
    pub fn cancel(&self, run: &Run, actor: &Actor) -> Result<(), Refusal> {
        if run.owner != actor.accessor {
            return Err(Refusal::NotYours);
        }
        if self.live()?.1.request_cancel(&run.id)? { Ok(()) } else { Err(Refusal::NotRunning) }
    }
}

impl Actor {
    /// Whether Nomad would let them register a volume there. It checks the right first, and then refuses this
    /// volume without an ID before it stores anything.
    pub async fn may_register_in(&self, namespace: &str) -> bool {
        let Some(nomad) = &self.nomad else { return true };
        let body = Some(serde_json::json!({"Volumes": [{"Namespace": namespace}]}));
        let probe = plans::Request {
            method: "PUT",
            path: format!("/v1/volumes?namespace={}", domain::escape(namespace)),
            body,
        };
        nomad.write(&probe).await.is_err_and(|error| error.to_string().contains("missing volume id"))
    }
}
