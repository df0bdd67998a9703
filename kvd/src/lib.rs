//! The store's HTTP API and server loop, over any way of committing writes.
//!
//! [`serve`] does everything but decide which waiting writes share a sync. That is left to the
//! *committer*, a function that takes [`Job`]s from a channel and hands them to the [`Engine`].
//! The `kvd` binary's is the simplest there is:
//!
//! ```no_run
//! # #[cfg(feature = "server")] {
//! # use clap::Parser;
//! kvd::serve(kvd::Args::parse(), |queue, engine| {
//!     for job in queue {
//!         engine.commit([job]);
//!     }
//! });
//! # }
//! ```
//!
//! Without the default feature `server`, only [`wire`] remains, and with the feature `archive` the
//! module of that name. That these types implement the
//! traits of `clap` and `schemars` holds for the versions of those crates that this one uses.

// Five layers, each of which uses only those after it:
//
//   server    the process: flags, sockets, TLS, signals
//   api       routes: HTTP in, HTTP out
//   service   what any protocol needs: access, budgets, the write queue, waiting. No HTTP types.
//   archive   the copy in object storage, which `kvctl` reads too
//   wire      the JSON types, which clients share
#[cfg(feature = "server")]
mod api;
#[cfg(feature = "archive")]
pub mod archive;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
mod service;
pub mod wire;

#[cfg(feature = "server")]
pub use {
    server::{Args, serve},
    service::{Engine, Job, Synced},
};

/// Runs the manual's Rust recipe.
#[cfg(all(doctest, feature = "server"))]
#[doc = include_str!("../../docs/recipes.md")]
struct Recipes;
