//! What all requests share.

use std::sync::Arc;

use tokio::sync::{Mutex, Semaphore, watch};

use crate::Args;
use crate::access::Tokens;
use crate::budget::Budget;
use crate::metrics::Metrics;
use crate::wire::Limits;
use crate::writes::Queue;

/// There is one, for as long as the process lives.
pub(crate) struct App {
    pub(crate) args: Args,
    pub(crate) limits: Limits,
    pub(crate) reader: kv::Reader,
    pub(crate) housekeeper: kv::Housekeeper,
    pub(crate) queue: Queue,
    pub(crate) budget: Budget,
    pub(crate) metrics: Metrics,
    /// The grants in force, or `None` if anyone may do anything.
    pub(crate) tokens: Option<watch::Sender<Arc<Tokens>>>,
    pub(crate) stopping: watch::Sender<bool>,
    /// Each backup holds the store's files open, so only a few may run.
    pub(crate) backups: Semaphore,
    pub(crate) compaction: Mutex<()>,
}

impl App {
    /// Resolves once the server has been told to stop.
    pub(crate) async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }
}
