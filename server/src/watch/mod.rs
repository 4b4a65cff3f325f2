//! One watcher reads Nomad and publishes an immutable report. Requests read the latest one, so a viewer
//! causes no call to Nomad.

mod changes;
mod departures;
mod disks;
mod follow;
mod keep_departures;
mod keep_survey;
mod keeper;
mod logs;
mod mirror;
mod published;
mod publisher;
mod recorded_logs;
mod round;
mod signals;
mod watcher;

pub use departures::follow_departures;
pub use disks::{follow_providers, follow_statistics, survey_once};
pub use keeper::Keeper;
pub use logs::LogReader;
pub use published::Published;
pub use publisher::Publisher;
pub use recorded_logs::RecordedLog;
pub use watcher::Watcher;
