//! A typed, blocking client for the `kvgroup` and `kvd` servers.
//!
//! ```no_run
//! use kvctl::{Client, Condition, PutOptions};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::builder("http://127.0.0.1:7001").build()?;
//! let version = client.put("greeting", "hello")?;
//! let unchanged = PutOptions::default().condition(Condition::Version(version));
//! client.put_with("greeting", "hello again", unchanged)?;
//! assert_eq!(client.get("greeting")?.map(|entry| entry.value), Some(b"hello again".to_vec()));
//! # Ok(())
//! # }
//! ```
//!
//! - [`Client`] has a method for each request, and retries safely unless told not to.
//! - [`Error`] tells a refusal from a request that never left and from an unknown outcome.
//! - [`wire`] has the types of transactions and of the server's answers.
//! - [`acked`] is the list of acknowledged writes that `kvctl verify` reads.

pub mod acked;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;

pub use client::{
    ClaimOptions, Client, ClientBuilder, Condition, ConfigError, Entry, Error, HistoryQuery,
    ListQuery, PutOptions, ScanQuery, Watch, WatchEvent, Watched,
};
pub use kv::wire;
