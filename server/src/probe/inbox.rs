//! The dashboard's end: which reports it believes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use domain::facts::{FormerMount, Host, HostReport, Release};
use domain::{Name, NodeId};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::envelope::{Envelope, FORMAT, MOST_BYTES, Moment, Recollection, Secret};
use crate::clock;

const LONGEST_TRIP: Duration = Duration::from_secs(10);
/// By which a probe's reckoning of this clock may be ahead.
const DRIFT: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Refusal {
    #[error(
        "This dashboard takes no reports that are signed with a secret. Start it with CSIWATCH_PROBE_SECRET or \
         --probe-secret-file."
    )]
    NoSecret,
    #[error("The report is not signed with this dashboard's secret.")]
    WrongSecret,
    #[error("The probe's workload identity is refused: {0}.")]
    WrongIdentity(String),
    #[error("The dashboard cannot ask Nomad about the probe's workload identity now.")]
    CannotCheck,
    #[error(
        "This probe is of another version than the dashboard, which cannot use its reports. Give both the same version \
         of csiwatch."
    )]
    WrongVersion(Option<NodeId>),
    #[error("The report is larger than {} MiB.", MOST_BYTES >> 20)]
    Oversize,
    #[error("The report is malformed: {0}.")]
    Malformed(String),
    #[error("The dashboard has not read Nomad's nodes yet.")]
    TooEarly,
    #[error("The dashboard has never known node {0}. It may watch another cluster or region.")]
    UnknownNode(NodeId),
    #[error(
        "The report is not newer than the last one, or is not dated by this dashboard's clock."
    )]
    Outdated,
}

pub struct Inbox {
    secret: Option<Secret>,
    run: uuid::Uuid,
    began: Instant,
    latest: Mutex<Latest>,
}

/// A report that has been read, and is not yet believed.
pub struct Letter {
    pub host: Host,
    /// `None` from a probe that has just started.
    looked_at: Option<Moment>,
    fingerprint: Fingerprint,
}

type Fingerprint = [u8; 32];

#[derive(Default)]
struct Latest {
    /// By node and boot, when the last look was, and what it found.
    looks: HashMap<(NodeId, Name), (Duration, Fingerprint)>,
    /// One that comes again is neither parsed nor compared again.
    reports: HashMap<Fingerprint, Arc<HostReport>>,
}

/// What every format of report has.
#[derive(Deserialize)]
struct AnyEnvelope {
    format: Option<u32>,
    report: AnyReport,
}

#[derive(Deserialize)]
struct AnyReport {
    node: NodeId,
}

impl Inbox {
    pub fn new(secret: Option<Secret>) -> Self {
        Self {
            secret,
            run: uuid::Uuid::new_v4(),
            began: Instant::now(),
            latest: Mutex::default(),
        }
    }

    pub fn secret(&self) -> Option<&Secret> {
        self.secret.as_ref()
    }

    pub fn now(&self) -> Moment {
        Moment {
            run: self.run,
            milliseconds: self.began.elapsed().as_millis() as u64,
        }
    }

    pub fn check_signature(&self, body: &[u8], signature: &str) -> Result<(), Refusal> {
        match self
            .secret
            .as_ref()
            .map(|secret| secret.has_signed(body, signature))
        {
            None => Err(Refusal::NoSecret),
            Some(false) => Err(Refusal::WrongSecret),
            Some(true) => Ok(()),
        }
    }

    pub fn read(&self, body: &[u8]) -> Result<Letter, Refusal> {
        let envelope = match serde_json::from_slice::<Envelope<&RawValue>>(body) {
            Ok(envelope) if envelope.format == FORMAT => envelope,
            unusable => {
                let any = serde_json::from_slice::<AnyEnvelope>(body)
                    .ok()
                    .filter(|it| it.format != Some(FORMAT));
                return Err(match (any, unusable) {
                    (None, Err(error)) => malformed(error),
                    (any, _) => Refusal::WrongVersion(any.map(|it| it.report.node)),
                });
            }
        };
        let fingerprint = Sha256::digest(envelope.report.get()).into();
        let known = self
            .latest
            .lock()
            .unwrap()
            .reports
            .get::<Fingerprint>(&fingerprint)
            .cloned();
        let now = clock::now();
        let host = Host {
            heard_at: now,
            report: known.map_or_else(|| parse(envelope.report), Ok)?,
            readings: envelope.readings.into(),
            io: envelope.io.into(),
            booted_at: now
                .checked_sub(Duration::from_secs(envelope.uptime_seconds))
                .map_err(malformed)?,
            ..Host::default()
        };
        match host.fault_in_figures() {
            Some(fault) => Err(malformed(fault)),
            None => Ok(Letter {
                host,
                looked_at: envelope.looked_at,
                fingerprint,
            }),
        }
    }

    /// For a letter whose sender is known to speak for its node. Each counts once.
    pub fn accept(
        &self,
        Letter {
            mut host,
            looked_at,
            fingerprint,
        }: Letter,
    ) -> Result<Host, Refusal> {
        let (now, mut latest) = (self.began.elapsed(), self.latest.lock().unwrap());
        let sender = (host.report.node.clone(), host.report.machine.boot.clone());
        let last = latest.looks.get(&sender).map(|(at, _)| *at);
        let looked_at = looked_at
            .filter(|it| it.run == self.run)
            .map(|it| Duration::from_millis(it.milliseconds));
        let is_new =
            |at: &Duration| *at <= now + DRIFT && now <= *at + LONGEST_TRIP && Some(*at) > last;
        let looked_at = looked_at.filter(is_new).ok_or(Refusal::Outdated)?;
        match latest.looks.insert(sender, (looked_at, fingerprint)) {
            Some((_, replaced)) => _ = latest.reports.remove(&replaced),
            None => latest.forget_before(now.saturating_sub(2 * LONGEST_TRIP)),
        }
        latest.reports.insert(fingerprint, host.report.clone());
        host.heard_at = clock::at(self.began + looked_at.min(now));
        Ok(host)
    }
}

impl Latest {
    /// A copy of so old a report is refused by its date alone.
    fn forget_before(&mut self, time: Duration) {
        for (_, (_, fingerprint)) in self.looks.extract_if(|_, (at, _)| *at < time) {
            self.reports.remove(&fingerprint);
        }
    }
}

impl Letter {
    pub fn is_a_first(&self) -> bool {
        self.looked_at.is_none()
    }

    /// `known` is all that was heard from its node. What another host reported as that node is left out.
    pub fn recollection(&self, known: Option<&Host>) -> Recollection {
        let boot = self.host.report.machine.boot.clone();
        let earlier = known
            .into_iter()
            .flat_map(Host::with_twins)
            .find(|it| self.host.is_same_host_as(it));
        let Some(HostReport {
            machine,
            mounts,
            former_mounts,
            ..
        }) = earlier.map(|it| &*it.report)
        else {
            return Recollection {
                boot,
                has_rebooted: false,
                mounts: Vec::new(),
            };
        };
        let mounted = mounts.iter().map(|mount| FormerMount {
            mount: mount.clone(),
            release: Release::Unknown,
        });
        let mounts = mounted.chain(former_mounts.iter().cloned()).collect();
        Recollection {
            has_rebooted: machine.boot != boot,
            boot,
            mounts,
        }
    }
}

fn parse(text: &RawValue) -> Result<Arc<HostReport>, Refusal> {
    let report: HostReport = serde_json::from_str(text.get()).map_err(malformed)?;
    report
        .fault()
        .map_or(Ok(report.into()), |fault| Err(malformed(fault)))
}

fn malformed(why: impl ToString) -> Refusal {
    Refusal::Malformed(format!("{:.200}", why.to_string()))
}

#[cfg(test)]
mod tests {
    use domain::facts::{Machine, Mount, Reading};

    use super::*;

    fn inbox() -> Inbox {
        Inbox {
            began: Instant::now() - Duration::from_secs(60),
            ..Inbox::new(Secret::new("\u{feff}ours\r\n"))
        }
    }

    fn body(inbox: &Inbox, node: &str, seconds_ago: i64) -> Vec<u8> {
        let now = inbox.now();
        let looked_at = Some(Moment {
            milliseconds: now.milliseconds.saturating_add_signed(-1_000 * seconds_ago),
            ..now
        });
        let report = HostReport {
            node: node.into(),
            ..HostReport::default()
        };
        let (readings, io) = Default::default();
        serde_json::to_vec(&Envelope {
            format: FORMAT,
            uptime_seconds: 90,
            looked_at,
            report,
            readings,
            io,
        })
        .unwrap()
    }

    fn open(inbox: &Inbox, secret: &str, body: &[u8]) -> Result<Host, Refusal> {
        inbox.check_signature(body, &Secret::new(secret).unwrap().sign(body))?;
        inbox.accept(inbox.read(body)?)
    }

    #[test]
    fn a_new_probe_is_told_only_what_its_own_host_said() {
        let ours = inbox();
        let mut letter = ours.read(&body(&ours, "n1", 0)).unwrap();
        let report = |id: &str, boot: &str| {
            let machine = Machine {
                id: id.into(),
                boot: boot.into(),
                ..Machine::default()
            };
            Arc::new(HostReport {
                machine,
                mounts: vec![Mount::default().into()],
                ..HostReport::default()
            })
        };
        letter.host.report = report("m1", "b2");
        let told = |id, boot, seconds_ago| {
            let heard_at = clock::now() - Duration::from_secs(seconds_ago);
            let told = letter.recollection(Some(&Host {
                heard_at,
                report: report(id, boot),
                ..Host::default()
            }));
            (told.mounts.len(), told.has_rebooted)
        };
        assert_eq!(told("m1", "b2", 5), (1, false));
        assert_eq!(told("m1", "b1", 100), (1, true));
        assert_eq!(told("m1", "b1", 80), (0, false), "both were up at once");
        assert_eq!(told("m2", "b1", 100), (0, false));
    }

    #[test]
    fn a_report_counts_once_and_is_dated_by_the_dashboard() {
        let ours = inbox();
        let first = body(&ours, "n1", 5);
        let age = clock::now().duration_since(open(&ours, "ours", &first).unwrap().heard_at);
        assert!((4..10).contains(&age.as_secs()), "{age}");
        for outdated in [
            first.clone(),
            body(&ours, "n1", 6),
            body(&ours, "n1", -9),
            body(&inbox(), "n1", 0),
        ] {
            assert_eq!(open(&ours, "ours", &outdated), Err(Refusal::Outdated));
        }
        assert!(open(&ours, "ours", &body(&ours, "n1", 0)).is_ok());
        let fresh = inbox();
        assert_eq!(
            open(&fresh, "ours", &body(&fresh, "n1", 11)),
            Err(Refusal::Outdated)
        );
    }

    #[test]
    fn a_report_that_says_the_same_is_shared_and_its_figures_are_still_checked() {
        let ours = inbox();
        let changed = |seconds_ago, old: &str, new: &str| {
            let body = String::from_utf8(body(&ours, "n1", seconds_ago))
                .unwrap()
                .replace(old, new);
            open(&ours, "ours", body.as_bytes())
        };
        let [first, second] =
            [5, 4].map(|seconds_ago| changed(seconds_ago, "", "").unwrap().report);
        assert!(Arc::ptr_eq(&first, &second));
        let empty = format!("\"readings\":[{}]", serde_json::json!(Reading::default()));
        assert!(matches!(
            changed(3, "\"readings\":[]", &empty),
            Err(Refusal::Malformed(_))
        ));
        assert!(changed(2, "false", "true").unwrap().report.sees_processes);
        assert!(!changed(1, "", "").unwrap().report.sees_processes);
        assert_eq!(ours.latest.lock().unwrap().reports.len(), 1);
    }

    #[test]
    fn anything_else_is_refused_with_its_reason() {
        let ours = inbox();
        let good = body(&ours, "n1", 0);
        assert_eq!(open(&ours, "theirs", &good), Err(Refusal::WrongSecret));
        assert_eq!(ours.check_signature(&good, ""), Err(Refusal::WrongSecret));
        assert_eq!(
            open(&Inbox::new(Secret::new(" ")), "ours", &good),
            Err(Refusal::NoSecret)
        );
        for format in ["", "\"format\":3,"] {
            let other = String::from_utf8_lossy(&good).replace("\"format\":2,", format);
            assert_eq!(
                open(&ours, "ours", other.as_bytes()),
                Err(Refusal::WrongVersion(Some("n1".into())))
            );
        }
        for malformed in [
            &good[..good.len() - 1],
            b"{}",
            &body(&ours, &"n".repeat(300), 0),
        ] {
            assert!(matches!(
                open(&ours, "ours", malformed),
                Err(Refusal::Malformed(_))
            ));
        }
        assert!(
            open(&ours, "ours", &good).is_ok(),
            "none of them used it up"
        );
    }
}
