//! What one viewer may read of a report, and how it is shown: searched, sorted, paged and linked.
//!
//! Start at [`View`] in `report_view.rs`. It is built with `redact/`, and most other files here
//! work out one thing for a page from a `View`.

mod audit;
mod brief;
mod departed;
mod disk_history;
mod doubt;
mod drain;
mod excerpt;
mod figures;
mod filters;
mod focus;
pub mod impact;
mod job_check;
pub mod list;
mod maintenance;
pub mod markdown;
mod mutes;
pub mod namespaces;
mod on_node;
mod redact;
mod report_view;
mod search;
mod status_page;
pub mod storage;
mod strip;
mod summary;
mod team_alerts;
mod timeline;
mod timeline_chart;
mod tone;
pub mod unexplained;
mod unexplained_objects;
mod unregistered;
mod unregistered_disk;
mod urls;

pub use audit::{RunClass, RunSelection, RunTally};
pub use brief::{
    ChainLink, Part, cause_title, finding_title, incident_title, next_step, problem_chain,
};
pub use departed::Departed;
pub use disk_history::DiskHistory;
pub use doubt::Doubt;
pub use drain::DrainProgress;
pub use excerpt::{Excerpt, Excerpts, Stream};
pub use figures::{ReportWithFigures, describe_usage, usage_forecast};
pub use filters::{objects_named, resolve_filters};
pub use focus::Focus;
pub use job_check::JobCheck;
pub use mutes::{ListedMute, visible_mutes};
pub use on_node::finding_on_node;
pub use report_view::View;
pub use search::{Hit, Hits};
pub use status_page::{InstanceCounts, PluginStatus, StatusPage};
pub use strip::Strip;
pub use summary::{Summary, Tally};
pub use team_alerts::{AlertLabels, TeamAlert};
pub use timeline::{Entry, EntryKind};
pub use timeline_chart::{Bar, TimelineChart};
pub use tone::Tone;
pub use unregistered::{MAY_BE_OWNED, UnregisteredDisks};
pub use unregistered_disk::UnregisteredDisk;
pub use urls::{HasPage, escape, finding_path, incident_path, log_path, timeline_path};
