//! kvctl, the program and the library, against a real server.

#![allow(clippy::unwrap_used)]

#[path = "../harness/mod.rs"]
mod harness;

mod acked;
mod backup;
mod configuration;
mod crashes;
mod health;
mod history;
mod keys;
mod leases;
mod lock;
mod logs;
mod lost_answers;
mod nginx;
mod queues;
mod rig;
mod rollback;
mod transfer;
mod watch;
mod work;
