//! A durable key-value server with group commit.
//!
//! This library exists so that the `kvgroup` and `kvd` programs can share the server. To embed a
//! store in a program of your own, use the `kv` crate.

// Each layer uses only those after it:
//
//   server     the process: flags, sockets, TLS, signals
//   http, etcd the two protocols, which only translate
//   service    a session for each request: grants, retries, waiting. No protocol's types.
//   committer  the channel, the gate and the thread that owns the store
mod committer;
mod etcd;
mod http;
mod server;
mod service;

pub use server::{Args, serve};
