//! The components that pages are made of. Their props borrow from the view, and each returns an owned `AnyView`,
//! which also keeps the types, and so the build, small.

pub mod badge;
pub mod button;
pub mod chain;
pub mod content;
pub mod detail;
pub mod findings;
pub mod io;
pub mod lanes;
pub mod layout;
pub mod list;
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
pub mod space;
pub mod strip;
pub mod table;
pub mod tables;
pub mod text;
