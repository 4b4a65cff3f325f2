//! Lists that search, filter, sort and page.

mod least;
mod listing;
mod query;
mod row;
mod rows;

pub use least::Least;
pub use listing::{Listing, Page, has_all};
pub use query::{Filter, Query, QueryError};
pub use row::{Circle, Row};
