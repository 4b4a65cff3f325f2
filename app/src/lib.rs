//! The pages of csiwatch. They render on the server, draw what the domain computed, and decide nothing.

mod components;
mod frame;
pub mod islands;
mod page;
pub mod pages;

pub use frame::{Frame, Source, Trouble};
