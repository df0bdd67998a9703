//! The HTTP API of the real servers, a module for each topic.

#![allow(unreachable_pub, reason = "nothing is exported from a test")]
#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

#[path = "../harness/mod.rs"]
mod harness;

mod events;
mod probes;
mod transcript;

mod archive;
mod bank;
#[cfg(target_os = "linux")]
mod batches;
mod binary_keys;
mod browsers;
mod callers;
mod conditions;
mod console;
mod errors;
mod etcd;
mod expiry;
#[cfg(target_os = "linux")]
mod health;
mod history;
mod http2;
mod keys;
mod large_json;
mod leases;
mod limits;
mod lists;
mod locks;
mod logs;
mod mirror;
mod neighbours;
mod openapi;
mod opentofu;
mod operating;
mod past;
mod proxies;
mod queues;
mod retries;
mod s3;
mod standbys;
mod starting;
mod stopping;
mod takeovers;
mod terraform;
mod tls;
mod tokens;
mod transactions;
mod versions;
mod waits;
mod watch;
