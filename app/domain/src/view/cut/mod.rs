//! Cuts a report down to what a viewer may read. Health is judged before the cut, so it stays true.
//!
//! Every copy here is built field by field. A new field then does not compile until someone decides who may see it.
//! A copy that turns out equal is dropped for its original, so a viewer costs only the rows that differ.

mod cutter;
mod findings;
mod incidents;
mod objects;
mod runs;
#[cfg(test)]
mod tests;

pub use cutter::Cutter;
