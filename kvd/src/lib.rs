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
//! Without the default feature `server`, only [`wire`] remains. That these types implement the
//! traits of `clap` and `schemars` holds for the versions of those crates that this one uses.

pub mod wire;

#[cfg(feature = "server")]
pub use {
    args::Args,
    server::serve,
    writes::{Engine, Job, Synced},
};

// The way of a request: `server` accepts it, `api` routes it past `access` to a handler, which
// reads it with `request`, and either asks the store's reader or submits to `writes`.
#[cfg(feature = "server")]
mod access;
#[cfg(feature = "server")]
mod answer;
#[cfg(feature = "server")]
mod api;
#[cfg(feature = "server")]
mod app;
#[cfg(feature = "server")]
mod args;
#[cfg(feature = "server")]
mod budget;
#[cfg(feature = "server")]
mod metrics;
#[cfg(feature = "server")]
mod refusal;
#[cfg(feature = "server")]
mod request;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
mod writes;

/// Runs the manual's Rust recipe.
#[cfg(all(doctest, feature = "server"))]
#[doc = include_str!("../../docs/recipes.md")]
struct Recipes;
