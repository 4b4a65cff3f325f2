//! The flags that say when a volume counts as filling, and how often storage providers are asked
//! about their disks.

use anyhow::ensure;
use domain::parse_duration;
use domain::survey::Thresholds;
use jiff::SignedDuration;

#[derive(clap::Args)]
pub struct Disks {
    /// The use of bytes or inodes from which volume-filling is a warning [default: 85]
    #[arg(long, env = "CSIWATCH_FILLING_WARNING", value_parser = percentage, value_name = "PERCENT")]
    filling_warning: Option<u8>,
    /// And from which it is critical [default: 97]
    #[arg(long, env = "CSIWATCH_FILLING_CRITICAL", value_parser = percentage, value_name = "PERCENT")]
    filling_critical: Option<u8>,
    /// It is also a warning when the volume will be full this soon; 0 turns that off [default: 24h]
    #[arg(long, env = "CSIWATCH_FILLING_WARNING_WITHIN", value_parser = parse_duration, value_name = "DURATION")]
    filling_warning_within: Option<SignedDuration>,
    /// And critical when this soon [default: 1h]
    #[arg(long, env = "CSIWATCH_FILLING_CRITICAL_WITHIN", value_parser = parse_duration, value_name = "DURATION")]
    filling_critical_within: Option<SignedDuration>,
    /// How often to ask a storage provider about its disks and volume snapshots; 0 asks only for an action
    #[arg(long, env = "CSIWATCH_PROVIDER_INTERVAL", default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
    pub provider_interval: SignedDuration,
}

fn percentage(text: &str) -> Result<u8, &'static str> {
    match text.trim().trim_end_matches('%').parse() {
        Ok(percent @ 2..=100) => Ok(percent),
        _ => Err("expected a whole percentage from 2 to 100"),
    }
}

impl Disks {
    pub fn has_thresholds(&self) -> bool {
        self.filling_warning.is_some()
            || self.filling_critical.is_some()
            || self.filling_warning_within.is_some()
            || self.filling_critical_within.is_some()
    }

    /// The thresholds that the flags give, and those of `base` for the flags that are left out.
    pub fn thresholds_over(&self, base: Thresholds) -> anyhow::Result<Thresholds> {
        let warning = self.filling_warning.unwrap_or(base.warning.0);
        let critical = self.filling_critical.unwrap_or(base.critical.0);
        ensure!(
            warning <= critical,
            "--filling-warning ({warning}) must not be above --filling-critical ({critical})"
        );
        Ok(Thresholds {
            warning: (
                warning,
                self.filling_warning_within.unwrap_or(base.warning.1),
            ),
            critical: (
                critical,
                self.filling_critical_within.unwrap_or(base.critical.1),
            ),
        })
    }
}
