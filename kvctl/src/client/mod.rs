//! The client, in layers:
//!
//! | module | its job |
//! |---|---|
//! | `keys`, `leases`, `queues`, `logs`, `watch`, `history`, `operating` | build a `Request`, and decode its answer |
//! | `retry` | repeat it, and work out what is known if no attempt succeeds |
//! | `attempt` | send it once, and classify the failure |
//! | `servers` | choose the address |
//! | `connection` | connect, and tell whether any byte left |
//!
//! It blocks, so that a script-like program needs no runtime.

mod attempt;
mod builder;
mod connection;
mod error;
mod history;
mod keys;
mod leases;
mod logs;
mod operating;
mod queues;
mod request;
mod retry;
mod servers;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ureq::http::HeaderValue;

pub use builder::{ClientBuilder, ConfigError};
pub use error::Error;
pub use history::HistoryQuery;
pub use keys::{Condition, Entry, ListQuery, PutOptions};
pub use logs::ScanQuery;
pub use queues::ClaimOptions;
pub use watch::{Watch, WatchEvent, Watched};

/// A connection to one server, opened on first use and kept alive.
///
/// Threads may share a client, and its clones share its connections. One request uses one
/// connection at a time.
///
/// ```no_run
/// use kvctl::Client;
/// use kvctl::wire::{Check, Op, Txn};
///
/// let client = Client::builder("127.0.0.1:7001").build()?;
/// client.put("order/7", "placed")?;
/// let ship = [Op::put("order/7", "shipped"), Op::add("shipped", 1)];
/// client.txn(&Txn::new([Check::value("order/7", "placed")], ship))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    servers: Arc<servers::Servers>,
    authorization: Option<HeaderValue>,
    timeout: Duration,
    retries: bool,
    /// Whether a connection has ever been made. Until then, failing to make one more likely means
    /// a wrong address than a restart, and is not retried.
    reached: Arc<AtomicBool>,
}

impl Client {
    /// Starts on a client of `server`: a URL such as `http://127.0.0.1:7001`, or `HOST:PORT`.
    ///
    /// For a server with standbys, give all their addresses, separated by commas.
    pub fn builder(server: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(server.into())
    }

    /// The server's URL. Of several, it is the one that will be tried first.
    pub fn server(&self) -> &str {
        self.servers.current().0
    }

    /// A clone whose calls have another [`timeout`](ClientBuilder::timeout).
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: builder::usable(timeout), ..self.clone() }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.server()).finish_non_exhaustive()
    }
}
