//! The flags that say when a volume counts as filling, and how often storage providers are asked
//! about their disks.

use anyhow::ensure;
use domain::parse_duration;
use domain::survey::Thresholds;
use jiff::SignedDuration;

#[derive(clap::Args)]
pub struct Disks {
    /// The use of bytes or inodes from which volume-filling is a warning
    #[arg(long, env = "CSIWATCH_FILLING_WARNING", default_value = "85", value_parser = percentage, value_name = "PERCENT")]
    filling_warning: u8,
    /// And from which it is critical
    #[arg(long, env = "CSIWATCH_FILLING_CRITICAL", default_value = "97", value_parser = percentage, value_name = "PERCENT")]
    filling_critical: u8,
    /// It is also a warning when the volume will be full this soon; 0 turns that off
    #[arg(long, env = "CSIWATCH_FILLING_WARNING_WITHIN", default_value = "24h", value_parser = parse_duration, value_name = "DURATION")]
    filling_warning_within: SignedDuration,
    /// And critical when this soon
    #[arg(long, env = "CSIWATCH_FILLING_CRITICAL_WITHIN", default_value = "1h", value_parser = parse_duration, value_name = "DURATION")]
    filling_critical_within: SignedDuration,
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
    pub fn thresholds(&self) -> anyhow::Result<Thresholds> {
        let (warning, critical) = (self.filling_warning, self.filling_critical);
        ensure!(
            warning <= critical,
            "--filling-warning ({warning}) must not be above --filling-critical ({critical})"
        );
        Ok(Thresholds {
            warning: (warning, self.filling_warning_within),
            critical: (critical, self.filling_critical_within),
        })
    }
}
