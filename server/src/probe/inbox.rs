//! The dashboard's end: which reports it believes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use domain::NodeId;
use domain::facts::{Host, HostReport, Reading};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::envelope::{Envelope, MOST_BYTES, Moment, Secret};
use crate::clock;

const LONGEST_TRIP: Duration = Duration::from_secs(10);
/// By which a probe's reckoning of this clock may be ahead.
const DRIFT: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Refusal {
    #[error("This dashboard takes no reports. Start it with CSIWATCH_PROBE_SECRET or --probe-secret-file.")]
    NoSecret,
    #[error("The report is not signed with this dashboard's secret.")]
    WrongSecret,
    #[error("The report is larger than {} MiB.", MOST_BYTES >> 20)]
    Oversize,
    #[error("The report is malformed: {0}.")]
    Malformed(String),
    #[error("The dashboard has not read Nomad's nodes yet.")]
    TooEarly,
    #[error("The dashboard has never known node {0}. It may watch another cluster or region.")]
    UnknownNode(NodeId),
    #[error("The report is not newer than the last one, or is not dated by this dashboard's clock.")]
    Outdated,
}

pub struct Inbox {
    secret: Option<Secret>,
    run: uuid::Uuid,
    began: Instant,
    latest: Mutex<Latest>,
}

type Fingerprint = [u8; 32];

#[derive(Default)]
struct Latest {
    /// When each node's last look was, and what it found.
    looks: HashMap<NodeId, (Duration, Fingerprint)>,
    /// One that comes again is neither parsed nor compared again.
    reports: HashMap<Fingerprint, Arc<HostReport>>,
}

impl Inbox {
    pub fn new(secret: Option<Secret>) -> Self {
        Self { secret, run: uuid::Uuid::new_v4(), began: Instant::now(), latest: Mutex::default() }
    }

    pub fn is_open(&self) -> bool {
        self.secret.is_some()
    }

    pub fn now(&self) -> Moment {
        Moment { run: self.run, milliseconds: self.began.elapsed().as_millis() as u64 }
    }

    /// `knows` says whether a node is of this cluster, if that can be told.
    pub fn open(
        &self,
        body: &[u8],
        signature: &str,
        knows: impl FnOnce(&NodeId) -> Option<bool>,
    ) -> Result<Host, Refusal> {
        if !self.secret.as_ref().ok_or(Refusal::NoSecret)?.has_signed(body, signature) {
            return Err(Refusal::WrongSecret);
        }
        let Envelope::<&RawValue> { looked_at, report, readings } = serde_json::from_slice(body).map_err(malformed)?;
        let fingerprint = Sha256::digest(report.get()).into();
        let known = self.latest.lock().unwrap().reports.get::<Fingerprint>(&fingerprint).cloned();
        let report = known.map_or_else(|| parse(report), Ok)?;
        readings.iter().find_map(Reading::fault).map_or(Ok(()), |fault| Err(malformed(fault)))?;
        if !knows(&report.node).ok_or(Refusal::TooEarly)? {
            return Err(Refusal::UnknownNode(report.node.clone()));
        }
        let (now, mut latest) = (self.began.elapsed(), self.latest.lock().unwrap());
        let last = latest.looks.get(&report.node).map(|(at, _)| *at);
        let looked_at = looked_at.filter(|it| it.run == self.run).map(|it| Duration::from_millis(it.milliseconds));
        let is_new = |at: &Duration| *at <= now + DRIFT && now <= *at + LONGEST_TRIP && Some(*at) > last;
        let looked_at = looked_at.filter(is_new).ok_or(Refusal::Outdated)?;
        if let Some((_, replaced)) = latest.looks.insert(report.node.clone(), (looked_at, fingerprint)) {
            latest.reports.remove(&replaced);
        }
        latest.reports.insert(fingerprint, report.clone());
        Ok(Host { heard_at: clock::at(self.began + looked_at.min(now)), report, readings: readings.into() })
    }
}

fn parse(text: &RawValue) -> Result<Arc<HostReport>, Refusal> {
    let report: HostReport = serde_json::from_str(text.get()).map_err(malformed)?;
    report.fault().map_or(Ok(report.into()), |fault| Err(malformed(fault)))
}

fn malformed(why: impl ToString) -> Refusal {
    Refusal::Malformed(format!("{:.200}", why.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inbox() -> Inbox {
        Inbox { began: Instant::now() - Duration::from_secs(60), ..Inbox::new(Secret::new("\u{feff}ours\r\n")) }
    }

    fn body(inbox: &Inbox, node: &str, seconds_ago: i64) -> Vec<u8> {
        let now = inbox.now();
        let looked_at =
            Some(Moment { milliseconds: now.milliseconds.saturating_add_signed(-1_000 * seconds_ago), ..now });
        let report = HostReport { node: node.into(), ..HostReport::default() };
        serde_json::to_vec(&Envelope { looked_at, report, readings: Vec::new() }).unwrap()
    }

    fn open(inbox: &Inbox, secret: &str, body: &[u8]) -> Result<Host, Refusal> {
        inbox.open(body, &Secret::new(secret).unwrap().sign(body), |node| {
            (node.as_str() != "early").then(|| node.as_str() == "n1")
        })
    }

    #[test]
    fn a_report_counts_once_and_is_dated_by_the_dashboard() {
        let ours = inbox();
        let first = body(&ours, "n1", 5);
        let age = clock::now().duration_since(open(&ours, "ours", &first).unwrap().heard_at);
        assert!((4..10).contains(&age.as_secs()), "{age}");
        for outdated in [first.clone(), body(&ours, "n1", 6), body(&ours, "n1", -9), body(&inbox(), "n1", 0)] {
            assert_eq!(open(&ours, "ours", &outdated), Err(Refusal::Outdated));
        }
        assert!(open(&ours, "ours", &body(&ours, "n1", 0)).is_ok());
        let fresh = inbox();
        assert_eq!(open(&fresh, "ours", &body(&fresh, "n1", 11)), Err(Refusal::Outdated));
    }

    #[test]
    fn a_report_that_says_the_same_is_shared_and_its_figures_are_still_checked() {
        let ours = inbox();
        let changed = |seconds_ago, old: &str, new: &str| {
            let body = String::from_utf8(body(&ours, "n1", seconds_ago)).unwrap().replace(old, new);
            open(&ours, "ours", body.as_bytes())
        };
        let [first, second] = [5, 4].map(|seconds_ago| changed(seconds_ago, "", "").unwrap().report);
        assert!(Arc::ptr_eq(&first, &second));
        let empty = format!("\"readings\":[{}]", serde_json::json!(Reading::default()));
        assert!(matches!(changed(3, "\"readings\":[]", &empty), Err(Refusal::Malformed(_))));
        assert!(changed(2, "false", "true").unwrap().report.sees_processes);
        assert!(!changed(1, "", "").unwrap().report.sees_processes);
        assert_eq!(ours.latest.lock().unwrap().reports.len(), 1);
    }

    #[test]
    fn anything_else_is_refused_with_its_reason() {
        let ours = inbox();
        let good = body(&ours, "n1", 0);
        assert_eq!(open(&ours, "theirs", &good), Err(Refusal::WrongSecret));
        assert_eq!(ours.open(&good, "", |_| Some(true)), Err(Refusal::WrongSecret));
        assert_eq!(open(&Inbox::new(Secret::new(" ")), "ours", &good), Err(Refusal::NoSecret));
        assert_eq!(open(&ours, "ours", &body(&ours, "n2", 0)), Err(Refusal::UnknownNode("n2".into())));
        assert_eq!(open(&ours, "ours", &body(&ours, "early", 0)), Err(Refusal::TooEarly));
        for malformed in [&good[..good.len() - 1], b"{}", &body(&ours, &"n".repeat(300), 0)] {
            assert!(matches!(open(&ours, "ours", malformed), Err(Refusal::Malformed(_))));
        }
        assert!(open(&ours, "ours", &good).is_ok(), "none of them used it up");
    }
}
