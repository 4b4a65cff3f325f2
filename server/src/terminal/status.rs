//! The verdict of a check, which is also its exit code.

use domain::{Health, Severity, Tone, View};

use super::paint;

/// The states of a Nagios plugin. Each variant's number is its exit code.
#[derive(Clone, Copy)]
pub enum Status {
    Ok = 0,
    Warning = 1,
    Critical = 2,
    Unknown = 3,
}

impl Status {
    /// A critical finding makes the check critical whatever else could not be seen. Any milder
    /// verdict holds only if everything could be seen.
    pub fn of(view: &View) -> Self {
        let has_finding = |severity| view.summary.findings[&severity] > 0;
        if has_finding(Severity::Critical) {
            Self::Critical
        } else if view.stale
            || !view.gaps.is_empty()
            || !view.summary.reads_storage
            || domain::view::unexplained::first_unknown(view).is_some()
            || !view.unexplained.with_hidden_cause.is_empty()
        {
            Self::Unknown
        } else if has_finding(Severity::Warning) {
            Self::Warning
        } else {
            Self::Ok
        }
    }

    pub fn of_job(check: &domain::view::JobCheck) -> Self {
        match check.health() {
            Health::Down => Self::Critical,
            Health::Unknown => Self::Unknown,
            Health::Degraded => Self::Warning,
            Health::Healthy | Health::Stopped => Self::Ok,
        }
    }

    pub fn word(self) -> String {
        match self {
            Self::Ok => paint::tinted(Tone::Good, "OK"),
            Self::Warning => paint::tinted(Tone::Warning, "WARNING"),
            Self::Critical => paint::tinted(Tone::Bad, "CRITICAL"),
            Self::Unknown => paint::tinted(Tone::Unsure, "UNKNOWN"),
        }
    }
}
