//! Requests on compare-and-set logs.

use std::time::Duration;

use kvd::wire::{Deleted, LogEntry, LogList, LogPage, ProblemKind};
use ureq::http::Method;

use super::attempt::{bytes, json};
use super::error::none_if;
use super::request::{Request, encoded};
use super::{Client, Error};

/// Which page of entries [`Client::log_scan`] reads.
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
        let request = Request::new(Method::GET, format!("/v1/logs/{}/head", encoded(log)));
        none_if(ProblemKind::LogNotFound, self.call(request, json))
    }

    /// Reads one page of a log's entries.
    pub fn log_scan(&self, log: &str, query: &ScanQuery) -> Result<LogPage, Error> {
        let request = Request::new(Method::GET, format!("/v1/logs/{}/entries", encoded(log)))
            .param("from", Some(query.from))
            .param("limit", query.limit)
            .param("at", query.at);
        self.call(request.wait(query.wait), json)
    }

    /// Stores entry `seqno`. Unless that is the log's next number, the refusal is
    /// `ExpectationMismatch`, with the head.
    pub fn log_append(&self, log: &str, seqno: u64, value: impl AsRef<[u8]>) -> Result<(), Error> {
        let path = format!("/v1/logs/{}/entries/{seqno}", encoded(log));
        self.call(Request::new(Method::PUT, path).body(value.as_ref()), bytes).map(drop)
    }

    /// Removes the entries below number `below`, and says how many there were.
    pub fn log_truncate(&self, log: &str, below: u64) -> Result<u64, Error> {
        let request = Request::new(Method::DELETE, format!("/v1/logs/{}/entries", encoded(log)));
        Ok(self.call(request.param("below", Some(below)), json::<Deleted>)?.deleted)
    }

    /// Reads one page of the logs whose names start with `prefix`.
    pub fn log_list(&self, prefix: &str, after: Option<&str>) -> Result<LogList, Error> {
        let request = Request::new(Method::GET, "/v1/logs")
            .param("prefix", Some(prefix).filter(|prefix| !prefix.is_empty()))
            .param("after", after)
            .param("limit", Some(1000));
        self.call(request, json)
    }
}
