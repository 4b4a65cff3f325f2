//! The whole result of a check: its output and its exit code.

use domain::view::JobCheck;
use domain::{Health, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::origin::Origin;
use super::status::Status;
use super::{paint, report};
use crate::clock::Clock;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Printout {
    /// 0 well, 1 warning, 2 critical, 3 could not tell.
    pub exit_code: u8,
    /// Text with a terminal's colours, or JSON.
    pub output: String,
}

impl Printout {
    pub fn of(view: &View, origin: Origin, clock: &Clock, as_json: bool) -> Self {
        let status = Status::of(view);
        let output = if as_json {
            json_of(view, origin, clock).to_string()
        } else {
            report::text(view, status, origin, clock)
        };
        Self {
            exit_code: status as u8,
            output,
        }
    }

    pub fn of_job(check: &JobCheck, origin: Origin, clock: &Clock, as_json: bool) -> Self {
        let status = Status::of_job(check);
        let output = if as_json {
            let mut all = json_of(&check.view, origin, clock);
            all["job"] = json!(check.job);
            all["health"] = json!(check.health());
            all["gaps"] = check.doubts.iter().map(|it| it.text()).collect();
            all["within_grace"] = json!([]);
            all["hidden_cause"] = json!([]);
            all.to_string()
        } else {
            report::text_of_job(check, status, origin)
        };
        Self {
            exit_code: status as u8,
            output,
        }
    }

    pub fn of_failure(error: &anyhow::Error, as_json: bool) -> Self {
        let error = paint::sanitize(&format!("{error:#}"));
        let output = if as_json {
            let document = json!({
                "health": Health::Unknown,
                "plugins": [],
                "volumes": [],
                "host_volumes": [],
                "findings": [],
                "error": error,
            });
            document.to_string()
        } else {
            format!("CSI {}: {error}", Status::Unknown.word())
        };
        Self {
            exit_code: Status::Unknown as u8,
            output,
        }
    }
}

fn json_of(view: &View, origin: Origin, clock: &Clock) -> Value {
    json!({
        "health": view.summary.health,
        "plugins": view.plugins.worst_first().collect::<Vec<_>>(),
        "volumes": view.volumes.worst_first().collect::<Vec<_>>(),
        "host_volumes": view.host_volumes.worst_first().collect::<Vec<_>>(),
        "findings": view.findings.worst_first().collect::<Vec<_>>(),
        "writers_in_doubt": view.doubts().collect::<Vec<_>>(),
        "gaps": view.gap_sentences(),
        "unchecked": view.unchecked,
        "within_grace": view.unexplained.within_grace,
        "hidden_cause": view.unexplained.with_hidden_cause,
        "clock_skew_seconds": clock.skew().as_secs(),
        "observed_at": view.observed_at,
        "stale": view.stale,
        "recording": origin == Origin::Recording,
        "source": origin,
    })
}
