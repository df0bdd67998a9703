//! Requests on compare-and-set logs. An append names its entry's number, and of the writers that
//! name the same one, exactly one wins.

use std::time::Duration;

use kv::wire::{Appended, Deleted, LogEntry, LogList, LogPage, ProblemKind};
use ureq::http::Method;

use super::attempt::{bytes, json};
use super::error::none_if;
use super::request::Request;
use super::{Client, Error};

const LOGS: &str = "/v1/logs";

/// Which page of entries [`Client::log_scan`] reads.
///
/// ```no_run
/// # let client = kvctl::Client::builder("127.0.0.1:7001").build()?;
/// let mut query = kvctl::ScanQuery::starting_at(100);
/// query.wait = Some(std::time::Duration::from_secs(30));
/// for entry in client.log_scan("orders", &query)?.entries {
///     println!("{}: {} bytes", entry.seqno, entry.value.as_bytes().len());
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct ScanQuery {
    /// Only entries from this number on.
    pub from: u64,
    /// At most this many; the server allows 1,000.
    pub limit: Option<u64>,
    /// Holds an empty page for this long, until there is an entry.
    pub wait: Option<Duration>,
    /// Reads the log as it was at this version of the store.
    pub at: Option<u64>,
    /// The `seen` of the page that ended at `from`. If that log has been deleted since, the refusal
    /// is `LogDeleted`, even if a new one has its name.
    pub seen: Option<u64>,
}

impl ScanQuery {
    /// What is kept from number `from` on.
    pub fn starting_at(from: u64) -> Self {
        Self { from, ..Self::default() }
    }
}

impl Client {
    /// Reads a log's newest entry; `None` if it has never had one.
    pub fn log_head(&self, log: &str) -> Result<Option<LogEntry>, Error> {
        let request = Request::named(Method::GET, LOGS, log, "/head");
        none_if(ProblemKind::LogNotFound, self.call(request, json))
    }

    /// Reads one page of a log's entries.
    pub fn log_scan(&self, log: &str, query: &ScanQuery) -> Result<LogPage, Error> {
        let request = Request::named(Method::GET, LOGS, log, "/entries")
            .param("from", Some(query.from))
            .param("seen", query.seen)
            .param("limit", query.limit)
            .param("at", query.at);
        self.call(request.wait(query.wait), json)
    }

    /// Stores entry `seqno`. Unless that is the log's next number, the refusal is
    /// `ExpectationMismatch`, with the head.
    pub fn log_append(&self, log: &str, seqno: u64, value: impl AsRef<[u8]>) -> Result<(), Error> {
        let request = Request::named(Method::PUT, LOGS, log, &format!("/entries/{seqno}"));
        self.call(request.body(value.as_ref()), bytes).map(drop)
    }

    /// Stores an entry at whatever number is next, and gives that number.
    pub fn log_append_next(&self, log: &str, value: impl AsRef<[u8]>) -> Result<u64, Error> {
        let request = Request::named(Method::POST, LOGS, log, "/entries");
        Ok(self.call(request.body(value.as_ref()), json::<Appended>)?.seqno)
    }

    /// Removes a log's entries and closes its name: appends are then refused as `LogClosed`, so a
    /// stale writer cannot start it again. False if there is no such log.
    pub fn log_delete(&self, log: &str) -> Result<bool, Error> {
        self.remove_log(Request::named(Method::DELETE, LOGS, log, ""))
    }

    /// Removes a log, open or closed, and frees its name. False if there is no such log.
    pub fn log_forget(&self, log: &str) -> Result<bool, Error> {
        self.remove_log(Request::named(Method::DELETE, LOGS, log, "").param("forget", Some(true)))
    }

    fn remove_log(&self, request: Request) -> Result<bool, Error> {
        Ok(none_if(ProblemKind::LogNotFound, self.call(request, bytes))?.is_some())
    }

    /// Removes the entries below number `below`, and says how many there were.
    pub fn log_truncate(&self, log: &str, below: u64) -> Result<u64, Error> {
        let request = Request::named(Method::DELETE, LOGS, log, "/entries");
        Ok(self.call(request.param("below", Some(below)), json::<Deleted>)?.deleted)
    }

    /// Reads one page of the logs whose names start with `prefix`.
    pub fn log_list(&self, prefix: &str, after: Option<&str>) -> Result<LogList, Error> {
        let request = Request::new(Method::GET, LOGS)
            .param("prefix", Some(prefix).filter(|prefix| !prefix.is_empty()))
            .param("after", after)
            .param("limit", Some(1000));
        self.call(request, json)
    }
}
