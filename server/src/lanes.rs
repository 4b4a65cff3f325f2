//! The former name of [`ThreadPool`](crate::thread_pool::ThreadPool).

pub use crate::thread_pool::ThreadPool as Lane;
