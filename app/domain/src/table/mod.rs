//! Rows that reports and views share, and the indexes that find them.

mod hashing;
mod lookup;
mod rows;
mod shared;
mod sharing;

pub(crate) use hashing::{HashMap, HashSet, Hashing};
pub(crate) use lookup::Lookup;
pub use rows::Table;
pub use shared::{Identified, Shared};
pub(crate) use sharing::Sharing;
