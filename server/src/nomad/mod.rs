//! Talking to Nomad: a client, and the wire types that turn its replies into facts.

mod client;
mod connection;
mod error;
pub mod wire;

pub use client::{Client, Indexed};
pub use connection::Connection;
pub use error::Error;
