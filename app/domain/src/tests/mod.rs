//! Tests that go through several floors. Those of one rule, plan or goal are beside its code.

mod claims;
mod host_disks;
mod job_files;
mod maintenance;
mod on_call;
mod over_time;
mod plans_are_safe;
mod plugins;
mod reports_hold;
mod rotation;
mod simulation;
mod teams;
mod watch;
