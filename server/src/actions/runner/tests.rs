//! The order of a runner's work, on the demo's recording and a paused clock. What Nomad makes of a
//! call is tested in `end2end/cluster`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use domain::diagnosis::Remedy;
use domain::facts::{Evaluation, PlacementFailure};
use domain::plans::{
    self, Call, Goal, Guard, Intent, Run, RunState, Startup, Step, StepRun, StepState, StepWork,
};
use domain::snapshot::Snapshot;
use domain::{Access, Action, Facts, Key, Memory, Ref, Report};
use jiff::SignedDuration;

use super::audit_entry::AuditEntry;
use super::cluster::{Cluster, Reply};
use super::steps::Runner;
use crate::actions::GivenSecrets;
use crate::nomad::{Error, Request, wire};
use crate::store::{self, DataFolder, Store};
use crate::watch::Publisher;

const GRACE: SignedDuration = SignedDuration::from_secs(60);
const ID: &str = "run";

/// What becomes of one call.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Works,
    HasNoEffect,
    Refused,
    AnswerLost,
    CallLost,
    /// It works, and the operator cancels meanwhile.
    Cancelled,
    /// The operator cancels, and it shows no effect.
    CancelledAndSlow,
    /// It works, and the audit log fails from then on.
    LogFails,
    /// It is an evaluation. The scheduler refuses that one and another, and the reply names the
    /// call's own.
    Evaluates,
}

/// A cluster that gives each call its scripted fate. A call that works sets the eligibility of
/// every node.
struct Scripted {
    facts: Mutex<Facts>,
    fates: Mutex<VecDeque<Fate>>,
    store: Store,
    path: std::path::PathBuf,
}

impl Cluster for &Scripted {
    async fn read_afresh(&self) -> Result<Arc<Report>, Error> {
        let facts = self.facts.lock().unwrap().clone();
        let now = facts.observed_at;
        Ok(domain::derive(facts.into(), &Memory::default(), now, GRACE)
            .0
            .into())
    }

    async fn read_volume(&self, _: &Ref) -> Result<Option<wire::Volume>, Error> {
        Ok(None)
    }

    async fn measure(&self, _: &Ref, _: u64) {}

    async fn list_snapshots(&self, _: &domain::PluginId) {}

    async fn write(&self, request: &Request) -> Result<Reply, Error> {
        let logged = self
            .store
            .with(|folder| store::audit::run(folder, ID))
            .await
            .unwrap()
            .unwrap();
        let last = logged
            .progress
            .iter()
            .flat_map(|step| &step.calls)
            .last()
            .expect("it is logged before it is sent");
        assert_eq!((&last.call, &last.answer), (&request.to_string(), &None));
        let fate = self
            .fates
            .lock()
            .unwrap()
            .pop_front()
            .expect("a call too many");
        if matches!(
            fate,
            Fate::Works | Fate::AnswerLost | Fate::Cancelled | Fate::LogFails
        ) {
            let eligible = request.body.as_ref().unwrap()["Eligibility"] == "eligible";
            set_all_eligible(&mut self.facts.lock().unwrap(), eligible);
        }
        match fate {
            Fate::Refused => {
                return Err(Error::Refused {
                    status: 403,
                    message: "Permission denied".into(),
                });
            }
            Fate::AnswerLost | Fate::CallLost => return Err(Error::Timeout),
            Fate::Cancelled | Fate::CancelledAndSlow => {
                assert!(
                    self.store
                        .with(|folder| store::audit::request_cancel(folder, ID, "Ana"))
                        .await
                        .unwrap()
                )
            }
            Fate::LogFails => {
                let refuse = "CREATE TRIGGER full BEFORE UPDATE ON audit BEGIN SELECT RAISE(FAIL, 'full'); END";
                rusqlite::Connection::open(self.path.join("csiwatch.db"))
                    .unwrap()
                    .execute_batch(refuse)
                    .unwrap();
            }
            Fate::Evaluates => {
                let mut facts = self.facts.lock().unwrap();
                for id in ["another", "own"] {
                    let evaluation = refused_evaluation(id, &facts);
                    facts.evaluations.insert(id.into(), evaluation.into());
                }
                let body = br#"{"EvalID": "own"}"#.to_vec();
                return Ok(Reply { status: 200, body });
            }
            Fate::Works | Fate::HasNoEffect => {}
        }
        Ok(Reply {
            status: 200,
            body: Vec::new(),
        })
    }
}

fn set_all_eligible(facts: &mut Facts, eligible: bool) {
    for node in facts.nodes.values_mut() {
        Arc::make_mut(node).eligible = eligible;
    }
}

/// The job that the test of an evaluation is about, and the goal that it starts.
fn job_to_start(facts: Facts) -> (Ref, Goal) {
    let now = facts.observed_at;
    let report = domain::derive(facts.into(), &Memory::default(), now, GRACE).0;
    let job = report
        .jobs
        .iter()
        .find(|job| !job.status.is_over())
        .unwrap();
    (
        job.this.clone(),
        Goal::Started(Startup::of(&report, job, None)),
    )
}

/// The scheduler's reason names the evaluation.
fn refused_evaluation(id: &str, facts: &Facts) -> Evaluation {
    let failure = PlacementFailure {
        csi_reasons: vec![format!("reason of {id}")],
        ..PlacementFailure::default()
    };
    Evaluation {
        id: id.into(),
        job: job_to_start(demo()).0.key(),
        blocked: false,
        create_index: 0,
        created_at: facts.observed_at,
        failures: [("main".into(), failure)].into(),
    }
}

fn demo() -> Facts {
    let mut facts = Snapshot::parse(include_str!("../../../demo.json"))
        .unwrap()
        .facts;
    set_all_eligible(&mut facts, true);
    facts
}

fn node() -> Ref {
    demo()
        .nodes
        .values()
        .find(|node| node.name == "store-1")
        .unwrap()
        .to_ref()
}

fn set_eligible(eligible: bool) -> StepWork {
    let (call, goal) = (
        Call::SetEligible {
            node: node(),
            eligible,
        },
        Goal::Eligible {
            node: node(),
            eligible,
        },
    );
    StepWork {
        call: Some(call),
        goal: Some(goal),
        timeout: SignedDuration::from_secs(2),
        ..StepWork::default()
    }
}

/// Runs the steps, expects exactly one call for each fate, and returns the entry in the audit log.
async fn run(steps: impl IntoIterator<Item = StepWork>, fates: &[Fate]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), DataFolder::open).await.unwrap();
    let fates = Mutex::new(fates.iter().copied().collect());
    let cluster = &Scripted {
        facts: demo().into(),
        fates,
        store: store.clone(),
        path: folder.path().into(),
    };
    let report = cluster.read_afresh().await.unwrap();
    let mut plan = plans::plan(
        &report,
        &Intent::new(Action::EnableNode, node()),
        &Access::Everything,
    );
    let step = |work| Step {
        text: "A step".into(),
        call: None,
        command: None,
        object: None,
        work,
    };
    plan.steps = steps.into_iter().map(step).collect();
    let run = Run {
        state: RunState::Running,
        ..Run::new(ID.into(), plan, "us".into(), None, report.facts.observed_at)
    };
    let entry = AuditEntry::new(
        run,
        store.clone(),
        Publisher::of_recording(Snapshot::new(demo(), Memory::default(), Vec::new()), GRACE).into(),
    );
    entry.record().await.unwrap();
    let (alive, gate) = (
        store
            .with(|folder| folder.try_lock(ID))
            .await
            .unwrap()
            .unwrap(),
        store.gate().await.unwrap(),
    );
    Runner::new(cluster, entry, GivenSecrets::default(), report, gate)
        .run(alive)
        .await;
    assert!(cluster.fates.lock().unwrap().is_empty(), "a call too few");
    store.gate().await.unwrap();
    store
        .with(|folder| store::audit::run(folder, ID))
        .await
        .unwrap()
        .unwrap()
}

#[track_caller]
fn assert_ended(run: &Run, state: RunState, steps: &[StepState], words: &str) {
    let seen: Vec<_> = run
        .progress
        .iter()
        .map(|StepRun { state, .. }| *state)
        .collect();
    let outcome = run.outcome.clone().unwrap_or_default();
    assert_eq!((run.state, &seen[..]), (state, steps), "{outcome}");
    assert!(outcome.text().contains(words), "{outcome}");
}

#[tokio::test(start_paused = true)]
async fn a_call_counts_only_when_its_effect_is_read_back_and_is_never_sent_twice() {
    for (fate, state, step, words) in [
        (
            Fate::Works,
            RunState::Succeeded,
            StepState::Done,
            "store-1 is ineligible.",
        ),
        (
            Fate::HasNoEffect,
            RunState::Failed,
            StepState::Failed,
            "After 2 s: store-1 is eligible.",
        ),
        (
            Fate::Refused,
            RunState::Failed,
            StepState::Failed,
            "Nomad answered 403",
        ),
        (
            Fate::AnswerLost,
            RunState::Succeeded,
            StepState::Done,
            "store-1 is ineligible.",
        ),
        (
            Fate::CallLost,
            RunState::Failed,
            StepState::Failed,
            "no proper answer",
        ),
    ] {
        assert_ended(
            &run([set_eligible(false)], &[fate]).await,
            state,
            &[step],
            words,
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_objects_ends_the_action_even_at_an_optional_step() {
    let guard = Some(Guard::PluginsUnneeded {
        node: node(),
        vouched: Default::default(),
    });
    let guarded = StepWork {
        guard,
        optional: true,
        ..set_eligible(true)
    };
    let ended = run(
        [set_eligible(false), guarded, set_eligible(true)],
        &[Fate::Works],
    )
    .await;
    assert_ended(
        &ended,
        RunState::Failed,
        &[StepState::Done, StepState::Failed, StepState::Skipped],
        "still claimed",
    );
}

#[tokio::test(start_paused = true)]
async fn a_later_step_reads_the_result_of_a_call() {
    let (job, started) = job_to_start(demo());
    let evaluate = StepWork {
        call: Some(Call::EvaluateJob(job)),
        ..StepWork::default()
    };
    let wait = StepWork {
        goal: Some(started),
        ..StepWork::default()
    };
    assert_ended(
        &run([evaluate, wait], &[Fate::Evaluates]).await,
        RunState::Failed,
        &[StepState::Done, StepState::Failed],
        "reason of own",
    );
}

#[tokio::test(start_paused = true)]
async fn an_optional_step_may_fail() {
    let steps = [
        StepWork {
            optional: true,
            ..set_eligible(false)
        },
        set_eligible(false),
    ];
    let ended = run(steps, &[Fate::Refused, Fate::Works]).await;
    assert_ended(
        &ended,
        RunState::Succeeded,
        &[StepState::FailedButOptional, StepState::Done],
        "is ineligible",
    );
}

#[tokio::test(start_paused = true)]
async fn after_a_cancel_only_what_has_something_to_clean_up_is_sent() {
    let clean_up = || StepWork {
        cleans_up: true,
        ..set_eligible(true)
    };
    let steps = [
        StepWork {
            prepares: true,
            ..set_eligible(false)
        },
        set_eligible(false),
        clean_up(),
        clean_up(),
    ];
    let states = [
        StepState::Done,
        StepState::Interrupted,
        StepState::Done,
        StepState::Skipped,
    ];
    assert_ended(
        &run(steps, &[Fate::Cancelled, Fate::Works]).await,
        RunState::Cancelled,
        &states,
        "cancelled by Ana at step 2",
    );
}

#[tokio::test(start_paused = true)]
async fn what_nomad_already_has_is_never_logged_as_cancelled() {
    use StepState::*;
    let steps = || {
        let slow = StepWork {
            timeout: SignedDuration::from_mins(10),
            ..set_eligible(false)
        };
        let advice = vec![Remedy::advice("Do it yourself.")];
        [
            StepWork {
                rollback: slow.call.clone().zip(slow.goal.clone()),
                ..slow
            },
            StepWork {
                optional: true,
                advice,
                ..set_eligible(true)
            },
        ]
    };
    let done = run(steps(), &[Fate::Cancelled]).await;
    assert_ended(
        &done,
        RunState::Succeeded,
        &[Done, Skipped],
        "is ineligible. The cancel by Ana came too late",
    );
    assert_eq!(done.next, [Remedy::advice("Do it yourself.")]);
    let unwatched = run(steps(), &[Fate::CancelledAndSlow]).await;
    assert_ended(
        &unwatched,
        RunState::Interrupted,
        &[Interrupted, Skipped],
        "Nomad had the call already",
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_that_fails_is_rolled_back_and_says_whether_that_worked() {
    for (fate, words) in [
        (Fate::Works, "store-1 is ineligible."),
        (Fate::Refused, "Run: nomad node eligibility -disable"),
    ] {
        let back = set_eligible(false);
        let step = StepWork {
            rollback: back.call.zip(back.goal),
            prepares: true,
            ..set_eligible(false)
        };
        assert_ended(
            &run([step], &[Fate::HasNoEffect, fate]).await,
            RunState::Failed,
            &[StepState::Failed],
            words,
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_cannot_be_saved_as_it_was_checked_is_not_deregistered() {
    let step = StepWork {
        save: Some(Ref::volume(&Key::new("default", "pg-data"))),
        ..set_eligible(false)
    };
    assert_ended(
        &run([step], &[]).await,
        RunState::Failed,
        &[StepState::Failed],
        "changed a moment ago",
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_step_is_checked_for_harm_if_its_call_was_sent() {
    use StepState::{Done, Failed, Skipped};
    let check = |eligible| StepWork {
        call: None,
        checks_for_harm: true,
        ..set_eligible(eligible)
    };
    let harmless = run([set_eligible(false), check(true)], &[Fate::Refused]).await;
    assert_ended(&harmless, RunState::Failed, &[Failed, Done], "at step 1");
    let harmful = run([set_eligible(false), check(false)], &[Fate::CallLost]).await;
    assert_ended(&harmful, RunState::Failed, &[Failed, Failed], "at step 2");
    let unsent = StepWork {
        save: Some(Ref::volume(&Key::new("default", "pg-data"))),
        ..set_eligible(false)
    };
    assert_ended(
        &run([unsent, check(true)], &[]).await,
        RunState::Failed,
        &[Failed, Skipped],
        "at step 1",
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_more_is_sent_once_the_audit_log_fails() {
    let steps = [
        set_eligible(false),
        StepWork {
            cleans_up: true,
            ..set_eligible(true)
        },
    ];
    let logged = run(steps, &[Fate::LogFails]).await;
    assert_eq!(
        (logged.state, &logged.progress[0].calls[0].answer),
        (RunState::Running, &None)
    );
}
