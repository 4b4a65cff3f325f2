//! Makes a move. Nomad refuses many, such as stopping a job that it does not have, and then nothing has happened.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::moves::{Controller, Errors, Move};
use super::stage::{self, CONTROLLER_JOB, PLUGIN, PLUGIN_JOB, Stage};
use crate::{Effect, Job, Rule};

/// csiwatch stores what it has seen each second.
const STORING: Duration = Duration::from_millis(1_500);
/// A probe tells of a change within half a second, and csiwatch takes it in within one more.
const REPORTING: Duration = Duration::from_millis(1_500);

impl Stage {
    pub fn make(&mut self, step: &Move) -> Result<()> {
        match self.errors {
            (Errors::None, _) => {}
            (_, 0) => self.inject(Errors::None)?,
            (errors, left) => self.errors = (errors, left - 1),
        }
        match self.away {
            Some(0) => self.bring_csiwatch_back()?,
            left => self.away = left.map(|moves| moves - 1),
        }
        self.count("moves");
        self.hosts.does_reaper_wake_unseen = matches!(step, Move::CollectGarbage | Move::Election);
        self.take(step)?;
        self.hosts.settle(&self.lab)
    }

    pub fn take(&mut self, step: &Move) -> Result<()> {
        let (lab, nomad) = (&self.lab, &self.lab.nomad);
        match *step {
            Move::Deploy {
                job,
                volume,
                on,
                asks_to_share,
            } => {
                let job = Job::consumer(job, volume).on(on.unwrap_or("^n"));
                lab.submit(&if asks_to_share {
                    job.mode("multi-node-multi-writer").count(2)
                } else {
                    job
                })?;
            }
            Move::Stop {
                job,
                purge,
                tasks_hang,
            } => {
                self.hosts
                    .tasks
                    .iter_mut()
                    .filter(|it| it.alloc["JobID"] == job)
                    .for_each(|it| it.hangs |= tasks_hang);
                if purge
                    && self
                        .hosts
                        .tasks
                        .iter()
                        .any(|it| it.alloc["JobID"] == job && it.hangs)
                {
                    lab.fleet.let_reaper_rest();
                }
                nomad.send(
                    "DELETE",
                    &format!("/v1/job/{job}?purge={purge}"),
                    &Value::Null,
                )?;
            }
            Move::HangingTasksEnd => self
                .hosts
                .tasks
                .iter_mut()
                .for_each(|task| task.hangs = false),
            Move::CutOff(host) => self.cut_off(host)?,
            Move::PowerOff(name) => {
                let host = self.hosts.get(name);
                (host.has_power, host.plugin) = (false, None);
                self.hosts.clear(|task| task.host == name)?;
                self.cut_off(name)?;
            }
            Move::UnmountByHand { host, .. } if self.hosts.get(host).is_in_contact => {}
            Move::UnmountByHand { host, ends_tasks } => {
                self.hosts
                    .tasks
                    .iter_mut()
                    .filter(|it| it.host == host)
                    .for_each(|it| it.is_unmounted_by_hand = true);
                self.hosts.clear(|task| ends_tasks && task.host == host)?;
                std::thread::sleep(REPORTING);
            }
            Move::Return(name) => {
                let host = self.hosts.get(name);
                if !host.is_in_contact {
                    lab.fleet.rejoin(&host.id)?;
                }
                (host.is_in_contact, host.has_power) = (true, true);
            }
            Move::PluginFails(name) => {
                let host = self.hosts.get(name);
                host.plugin
                    .take_if(|_| host.is_in_contact)
                    .map(|it| lab.fleet.fail(&it, "Exit Code: 1"))
                    .transpose()?;
            }
            Move::PluginsHeal => lab
                .submit(&Job::plugin(PLUGIN_JOB, PLUGIN, "node").on("^n"))
                .and_then(|()| lab.evaluate(PLUGIN_JOB))?,
            Move::Register { volume, disk } => {
                self.take(&Move::Deregister(volume))?;
                let _ = self.lab.register(&stage::volume_on(volume, disk));
            }
            Move::Deregister(volume) => {
                lab.fleet.note_volume_write();
                let is_gone = nomad
                    .send(
                        "DELETE",
                        &format!("/v1/volume/csi/{volume}?force=true"),
                        &Value::Null,
                    )?
                    .status
                    == 200;
                self.hosts
                    .tasks
                    .iter_mut()
                    .filter(|it| it.volume() == volume)
                    .for_each(|it| it.is_past_reaping |= is_gone);
            }
            Move::WakeReaper => {
                let _ = lab.register(&stage::volume_on("spare", "ext-spare"));
                // It takes one volume a tenth of a second or so.
                std::thread::sleep(Duration::from_millis(500));
            }
            Move::CollectGarbage => {
                lab.fleet.note_volume_write();
                nomad.put("/v1/system/gc", json!({}))?;
                std::thread::sleep(Duration::from_millis(500));
            }
            Move::Drain { host, forced } => {
                let spec = json!({"DrainSpec": {"Deadline": if forced { -1_i64 } else { 3_600_000_000_000 }}});
                nomad.send(
                    "PUT",
                    &format!("/v1/node/{}/drain", self.hosts.get(host).id),
                    &spec,
                )?;
                std::thread::sleep(Duration::from_millis(1_500));
            }
            Move::Enable(host) => {
                let open = json!({"DrainSpec": null, "MarkEligible": true});
                nomad.send(
                    "PUT",
                    &format!("/v1/node/{}/drain", self.hosts.get(host).id),
                    &open,
                )?;
            }
            Move::Controller(change) if self.has_controller => self.change_controller(change)?,
            Move::Controller(_) => {}
            Move::Probe { host, runs } => {
                let probe = &mut self.hosts.get(host).probe;
                *probe = if runs {
                    Some(true)
                } else {
                    probe.and(Some(false))
                };
            }
            Move::Errors(errors) => self.inject(errors)?,
            Move::Election => {
                lab.restart_server(&lab.leader()?)?;
                // A new leader starts its reaper afresh.
                lab.fleet.note_volume_write();
            }
            Move::KillCsiwatch { moves } => {
                std::thread::sleep(STORING);
                self.csiwatch.kill();
                self.away = Some(moves);
            }
            Move::Act { seed } if self.away.is_none() => self.act(seed)?,
            Move::Act { .. } => {}
        }
        Ok(())
    }

    fn cut_off(&mut self, name: &str) -> Result<()> {
        self.hosts
            .tasks
            .iter_mut()
            .filter(|task| task.host == name)
            .for_each(|task| task.is_past_reaping = true);
        let host = self.hosts.get(name);
        if std::mem::take(&mut host.is_in_contact) {
            self.lab.fleet.call(
                "Node.UpdateStatus",
                &json!(host.id),
                json!({"NodeID": host.id, "Status": "down"}),
            )?;
        }
        Ok(())
    }

    fn change_controller(&self, change: Controller) -> Result<()> {
        let call = format!("{PLUGIN}.ControllerUnpublishVolume");
        match change {
            Controller::FailsToDetach => self.lab.fault(&call, Some("fail")),
            Controller::Stops => self
                .lab
                .nomad
                .send("DELETE", &format!("/v1/job/{CONTROLLER_JOB}"), &Value::Null)
                .map(drop),
            Controller::Heals => {
                let _ = self.lab.fault(&call, None);
                self.lab.fleet.note_volume_write();
                self.lab.run(&stage::controller()).map(drop)
            }
        }
    }

    pub fn bring_csiwatch_back(&mut self) -> Result<()> {
        self.away.take().map_or(Ok(()), |_| self.csiwatch.restart())
    }

    pub fn inject(&mut self, errors: Errors) -> Result<()> {
        self.errors = (errors, 2);
        self.proxies
            .iter()
            .try_for_each(|proxy| proxy.set(rule_for(errors)))
    }
}

fn rule_for(errors: Errors) -> Option<Rule> {
    let answer = |status, words: &str| Effect::Answer(status, words.into());
    Some(match errors {
        Errors::None => return None,
        Errors::OfMembers => answer(500, "rpc error: EOF").on("/v1/agent/members"),
        Errors::MembersForbidden => answer(403, "ACL token not found").on("/v1/agent/members"),
        Errors::OfVolumes => answer(500, "rpc error: EOF").on("^GET /v1/volume/csi/"),
        Errors::LostRoute => {
            answer(404, "404 page not found").on("^GET /v1/(volume/csi|node|job|allocation)/")
        }
        Errors::NodesForbidden => answer(403, "Permission denied").on("^GET /v1/node"),
        Errors::OfEverything => answer(500, "No cluster leader").on("."),
        Errors::CutReplies => Effect::Truncate.on("^GET /v1/(allocations|volumes)"),
        Errors::AfterWrites => {
            Effect::AnswerAfter(500, "leadership lost while committing log".into())
                .on("^(PUT|POST|DELETE) ")
        }
    })
}
