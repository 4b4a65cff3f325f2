//! The dashboard's end of a probe: parses reports, and refuses those that are forged, replayed or
//! late.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use domain::facts::{FormerMount, Host, HostReport, Release};
use domain::{Name, NodeId};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::envelope::{DashboardTime, Envelope, FORMAT, KnownMounts, MAX_REPORT_BYTES, Secret};
use crate::clock::Clock;

/// A report is refused if its inspection began longer ago than this.
const MAX_REPORT_AGE: Duration = Duration::from_secs(10);
/// How far a probe's estimate of the dashboard's clock may be ahead of it.
const MAX_DRIFT: Duration = Duration::from_secs(1);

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
    #[error("The report is larger than {} MiB.", MAX_REPORT_BYTES >> 20)]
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
    clock: Clock,
    run: uuid::Uuid,
    began: Instant,
    last: Mutex<LastReports>,
}

/// A report that has been parsed, and not yet accepted.
pub struct IncomingReport {
    pub host: Host,
    pub takes_paths: bool,
    /// `None` from a probe that has just started.
    looked_at: Option<DashboardTime>,
    fingerprint: Fingerprint,
}

/// The SHA-256 digest of a report's JSON.
type Fingerprint = [u8; 32];

#[derive(Default)]
struct LastReports {
    /// For each node and boot ID, the time and the fingerprint of its last report.
    by_sender: HashMap<(NodeId, Name), (Duration, Fingerprint)>,
    /// The parsed reports. One that is sent again is shared, so it is neither parsed nor compared
    /// again.
    reports: HashMap<Fingerprint, Arc<HostReport>>,
}

/// The fields that an envelope has in every version of the format.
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
    pub fn new(secret: Option<Secret>, clock: Clock) -> Self {
        Self {
            secret,
            clock,
            run: uuid::Uuid::new_v4(),
            began: Instant::now(),
            last: Mutex::default(),
        }
    }

    pub fn secret(&self) -> Option<&Secret> {
        self.secret.as_ref()
    }

    pub fn now(&self) -> DashboardTime {
        DashboardTime {
            run: self.run,
            milliseconds: self.began.elapsed().as_millis() as u64,
        }
    }

    pub fn check_signature(&self, body: &[u8], signature: &str) -> Result<(), Refusal> {
        match &self.secret {
            Some(secret) if secret.has_signed(body, signature) => Ok(()),
            Some(_) => Err(Refusal::WrongSecret),
            None => Err(Refusal::NoSecret),
        }
    }

    pub fn parse(&self, body: &[u8]) -> Result<IncomingReport, Refusal> {
        let envelope = parse_envelope(body)?;
        let fingerprint: Fingerprint = Sha256::digest(envelope.report.get()).into();
        let known = self.last.lock().unwrap().reports.get(&fingerprint).cloned();
        let now = self.clock.now();
        let report = match known {
            Some(report) => report,
            None => parse_report(envelope.report)?,
        };
        let uptime = Duration::from_secs(envelope.uptime_seconds);
        let host = Host {
            heard_at: now,
            report,
            readings: envelope.readings.into(),
            io: envelope.io.into(),
            file_systems: envelope.file_systems.into(),
            booted_at: now.checked_sub(uptime).map_err(malformed)?,
            ..Host::default()
        };
        if let Some(fault) = host.fault_in_figures() {
            return Err(malformed(fault));
        }
        Ok(IncomingReport {
            host,
            takes_paths: envelope.takes_paths,
            looked_at: envelope.looked_at,
            fingerprint,
        })
    }

    /// Accepts the report if it is recent and newer than its sender's last, so that no report
    /// counts twice. The caller must have checked that the sender may report for that node.
    pub fn accept(&self, incoming: IncomingReport) -> Result<Host, Refusal> {
        let IncomingReport {
            mut host,
            looked_at,
            fingerprint,
            ..
        } = incoming;
        let looked_at = match looked_at {
            Some(time) if time.run == self.run => Duration::from_millis(time.milliseconds),
            _ => return Err(Refusal::Outdated),
        };
        let now = self.began.elapsed();
        if looked_at > now + MAX_DRIFT || now > looked_at + MAX_REPORT_AGE {
            return Err(Refusal::Outdated);
        }
        let sender = (host.report.node.clone(), host.report.machine.boot.clone());
        let mut last = self.last.lock().unwrap();
        if let Some((previous, _)) = last.by_sender.get(&sender)
            && looked_at <= *previous
        {
            return Err(Refusal::Outdated);
        }
        match last.by_sender.insert(sender, (looked_at, fingerprint)) {
            Some((_, replaced)) => {
                last.reports.remove(&replaced);
            }
            None => last.forget_before(now.saturating_sub(2 * MAX_REPORT_AGE)),
        }
        last.reports.insert(fingerprint, host.report.clone());
        host.heard_at = self.clock.at(self.began + looked_at.min(now));
        Ok(host)
    }
}

impl LastReports {
    /// Forgets the senders whose last report is older than `time`. A replay of such a report is
    /// refused for its age alone.
    fn forget_before(&mut self, time: Duration) {
        for (_, (_, fingerprint)) in self.by_sender.extract_if(|_, (at, _)| *at < time) {
            self.reports.remove(&fingerprint);
        }
    }
}

impl IncomingReport {
    /// Whether the probe has just started, and only asks for [`KnownMounts`].
    pub fn is_introduction(&self) -> bool {
        self.looked_at.is_none()
    }

    /// The mounts that the sender's host last reported. `of_node` is everything that was reported
    /// for the sender's node. What a different host reported under the same node ID is left out.
    pub fn known_mounts(&self, of_node: Option<&Host>) -> KnownMounts {
        let mut known = KnownMounts {
            boot: self.host.report.machine.boot.clone(),
            has_rebooted: false,
            mounts: Vec::new(),
            paths: Vec::new(),
            paths_to_watch: Vec::new(),
        };
        let earlier = of_node
            .into_iter()
            .flat_map(Host::with_twins)
            .find(|it| self.host.is_same_host_as(it));
        if let Some(Host { report, .. }) = earlier {
            known.has_rebooted = report.machine.boot != known.boot;
            known.paths = report.paths.clone();
            known.paths_to_watch = report.paths.iter().map(|it| it.path.clone()).collect();
            for mount in &report.mounts {
                known.mounts.push(FormerMount {
                    mount: mount.clone(),
                    release: Release::Unknown,
                });
            }
            known.mounts.extend(report.former_mounts.iter().cloned());
        }
        known
    }
}

fn parse_envelope(body: &[u8]) -> Result<Envelope<&RawValue>, Refusal> {
    let error = match serde_json::from_slice::<Envelope<&RawValue>>(body) {
        Ok(envelope) if envelope.format == FORMAT => return Ok(envelope),
        Ok(_) => Refusal::WrongVersion(None),
        Err(error) => malformed(error),
    };
    // Whatever else is in an envelope of another format, it can still name its node.
    match serde_json::from_slice::<AnyEnvelope>(body) {
        Ok(any) if any.format != Some(FORMAT) => Err(Refusal::WrongVersion(Some(any.report.node))),
        _ => Err(error),
    }
}

fn parse_report(text: &RawValue) -> Result<Arc<HostReport>, Refusal> {
    let report: HostReport = serde_json::from_str(text.get()).map_err(malformed)?;
    match report.fault() {
        Some(fault) => Err(malformed(fault)),
        None => Ok(report.into()),
    }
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
            ..Inbox::new(Secret::new("\u{feff}ours\r\n"), Clock::default())
        }
    }

    fn body(inbox: &Inbox, node: &str, seconds_ago: i64) -> Vec<u8> {
        let now = inbox.now();
        let looked_at = Some(DashboardTime {
            milliseconds: now.milliseconds.saturating_add_signed(-1_000 * seconds_ago),
            ..now
        });
        let report = HostReport {
            node: node.into(),
            ..HostReport::default()
        };
        let (readings, io) = Default::default();
        serde_json::to_vec(&Envelope {
            file_systems: Vec::new(),
            takes_paths: false,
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
        inbox.accept(inbox.parse(body)?)
    }

    #[test]
    fn a_new_probe_is_told_only_what_its_own_host_said() {
        let ours = inbox();
        let mut incoming = ours.parse(&body(&ours, "n1", 0)).unwrap();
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
        incoming.host.report = report("m1", "b2");
        let told = |id, boot, seconds_ago| {
            let heard_at = ours.clock.now() - Duration::from_secs(seconds_ago);
            let told = incoming.known_mounts(Some(&Host {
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
        let heard_at = open(&ours, "ours", &first).unwrap().heard_at;
        let age = ours.clock.now().duration_since(heard_at);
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
        assert_eq!(ours.last.lock().unwrap().reports.len(), 1);
    }

    #[test]
    fn anything_else_is_refused_with_its_reason() {
        let ours = inbox();
        let good = body(&ours, "n1", 0);
        assert_eq!(open(&ours, "theirs", &good), Err(Refusal::WrongSecret));
        assert_eq!(ours.check_signature(&good, ""), Err(Refusal::WrongSecret));
        assert_eq!(
            open(
                &Inbox::new(Secret::new(" "), Clock::default()),
                "ours",
                &good
            ),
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
