//! A program written against release 1.0.0, which every later release must keep working.
//!
//! It uses each public item of the three libraries, which is checked by compiling it, and each
//! command, flag, variable and route. If it stops compiling or passing, mend the product: these
//! lists never change.

#![allow(dead_code, reason = "the uses of the libraries are compiled, not run")]
#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

#[path = "../harness/mod.rs"]
mod harness;
#[macro_use]
mod promise;

mod client;
mod server;
mod store;
mod wire;

mod programs;
mod routes;
