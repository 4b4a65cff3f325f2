//! Searches, filters, sorts and pages any list, by the parameters in its URL.

mod listing;
mod minimum;
mod query;
mod row;
mod rows;

pub use listing::{Listing, Page, contains_all_terms};
pub use minimum::{Minimum, MinimumFilter};
pub use query::{Filter, Query, QueryError};
pub use row::{Comparison, FilterMatches, Row};
