use domain::{Severity, Tone, View};

use super::paint;

/// As Nagios names them. The position is the exit code.
#[derive(Clone, Copy)]
pub enum Status {
    Ok,
    Warning,
    Critical,
    Unknown,
}

impl Status {
    /// A critical finding is certain whatever else is hidden. Anything milder is not.
    pub fn of(view: &View) -> Self {
        let any = |severity| view.summary.findings[&severity] > 0;
        match () {
            () if any(Severity::Critical) => Self::Critical,
            () if view.stale || !view.gaps.is_empty() => Self::Unknown,
            () if !view.access().reads_any_storage() || view.out_of_sight().is_some() => {
                Self::Unknown
            }
            () if any(Severity::Warning) => Self::Warning,
            () => Self::Ok,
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
