//! Follows Nomad and publishes an immutable report of it. Requests read the latest report, so
//! showing a page costs Nomad nothing. The other background tasks that feed the report or store it
//! are here too.

mod changes;
mod departures;
mod disks;
mod folder_sync;
mod index_tracker;
mod logs;
mod mirror;
mod published;
mod publisher;
mod recorded_logs;
mod signals;
mod snapshots;
mod stored_history;
mod stored_survey;
mod stored_volumes;
mod watcher;

pub use departures::follow_departures;
pub use disks::{follow_providers, follow_statistics, measure_volume, survey_once};
pub use folder_sync::FolderSync;
pub use logs::LogReader;
pub use published::Published;
pub use publisher::Publisher;
pub use recorded_logs::RecordedLog;
pub use snapshots::{follow_snapshots, list_snapshots};
pub use watcher::Watcher;
