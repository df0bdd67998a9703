//! kvctl, the program and the library, against a real server.

#![allow(clippy::unwrap_used)]

#[path = "../harness/mod.rs"]
mod harness;

mod acked;
mod backup;
mod health;
mod keys;
mod lock;
mod logs;
mod lost_answers;
mod nginx;
mod relay;
mod rig;
mod transfer;
mod watch;
