//! The components that pages are made of. Their props borrow from the view. Each returns an owned
//! `AnyView`, which also keeps the types small and the build short.

pub mod badge;
pub mod button;
pub mod chain;
pub mod content;
pub mod deletion;
pub mod detail;
pub mod findings;
pub mod io;
pub mod job_tabs;
pub mod layout;
pub mod list;
mod list_filters;
pub mod maintenance;
pub mod map;
pub mod menu;
pub mod mute;
mod notices;
pub mod paging;
pub mod plan;
pub mod problem;
pub mod reboot;
pub mod remedies;
pub mod shell;
pub mod snapshots;
pub mod space;
pub mod strip;
pub mod table;
pub mod tables;
pub mod text;
mod time_axis;
pub mod timeline_chart;
pub mod volume_tabs;
