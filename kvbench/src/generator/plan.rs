//! What a run does: its workload, its data, and when its operations start.
//!
//! In a *closed loop* each client sends its next request when the last is answered, which finds a
//! server's highest rate. It understates latency, because a stalled server also stops the requests
//! that would have met the stall (*coordinated omission*). In an *open loop* operations start on a
//! schedule and are timed from when they were due, so a stall counts against all that it delays.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde::Serialize;

use super::schedule::Schedule;

/// How many puts make a transaction of [`Workload::Txn`].
pub(crate) const PUTS_PER_TXN: usize = 100;
/// A log is truncated after one append in this many.
pub(crate) const APPENDS_PER_TRUNCATION: u64 = 64;
/// How many logs [`Workload::Cas`] extends unless it is told.
pub(crate) const LOGS: u64 = 4096;
/// How many folders [`Workload::Update`] spreads its keys over. Each has a watcher.
pub(crate) const WATCHED_FOLDERS: u64 = 100;
/// The width of the number that ends each of [`Plan::keys`].
pub(crate) const KEY_DIGITS: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// One PUT
    Put,
    /// One GET; the keys are stored first
    Get,
    /// A PUT or a GET, half and half; the keys are stored first
    Mixed,
    /// A PUT, then a GET that must see it
    WriteRead,
    /// A transaction of 100 puts
    Txn,
    /// An append to one of many logs, and now and then a truncation
    Cas,
    /// Stores every key once, in order, in large transactions.
    #[value(skip)]
    Fill,
    /// Claims a job under the plan's prefix, and deletes it.
    #[value(skip)]
    Claim,
    /// A get that etcd answers without asking its cluster. Only over gRPC.
    #[value(skip)]
    SerializableGet,
    /// Kubernetes' update of a watched key, of which each client has one. Only over gRPC.
    #[value(skip)]
    Update,
}

/// When operations start, and when they stop.
#[derive(Debug, Clone)]
pub(crate) enum Pace {
    /// A closed loop, in which each client does this many.
    Each(u64),
    /// A closed loop of this length.
    For(Duration),
    /// An open loop.
    Open(Schedule),
}

/// The settings of a run.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) workload: Workload,
    /// How many clients; in an open loop, how many at most.
    pub(crate) clients: u32,
    /// How many clients of a closed loop share each connection. Above 1, HTTP is HTTP/2.
    pub(crate) depth: u32,
    pub(crate) pace: Pace,
    /// Another thread sets this to end the run. What was due before that time is still sent.
    pub(crate) stop: Arc<OnceLock<Instant>>,
    /// Picks keys at random from this many. Without it, every write has a key of its own.
    pub(crate) keys: Option<u64>,
    /// What those keys begin with. It needs no escaping in a URL, in JSON or in SQL.
    pub(crate) key_prefix: String,
    /// Without it, values are those that `kvctl verify` expects.
    pub(crate) value_bytes: Option<usize>,
    /// A delay before each operation of a closed loop, which stands for a network.
    pub(crate) round_trip: Option<Duration>,
    /// Whether a connection serves more than one request.
    pub(crate) keep_alive: bool,
    /// Whether to show a progress bar, if there is a terminal.
    pub(crate) progress: bool,
}

impl Plan {
    pub(crate) fn new(workload: Workload, clients: u32, pace: Pace) -> Self {
        Self {
            workload,
            clients,
            depth: 1,
            pace,
            stop: Arc::default(),
            keys: None,
            key_prefix: String::new(),
            value_bytes: None,
            round_trip: None,
            keep_alive: true,
            progress: false,
        }
    }

    /// The folder of a client's key in [`Workload::Update`], without its last slash.
    pub(super) fn folder(&self, client: u64) -> String {
        format!("{}kind-{:02}", self.key_prefix, client % WATCHED_FOLDERS)
    }
}
