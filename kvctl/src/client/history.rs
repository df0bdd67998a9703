//! Requests on the store's past, which reaches as far back as the server's history.

use std::time::SystemTime;

use jiff::Timestamp;
use kv::wire::{HistoryPage, KeyPage};
use ureq::http::Method;

use super::attempt::json;
use super::request::Request;
use super::{Client, Error, Watched};

/// Which page of changes [`Client::history`] reads. The default is the newest.
///
/// ```no_run
/// use kvctl::{HistoryQuery, Watched};
///
/// # let client = kvctl::Client::builder("127.0.0.1:7001").build()?;
/// let config = Watched::Prefix("config/".to_owned());
/// for change in client.history(&config, &HistoryQuery::default())?.changes {
///     println!("{:?} changed {} at {:?}", change.by, change.key, change.time);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct HistoryQuery {
    /// Only versions below this one, such as the last page's `next_before`.
    pub before: Option<u64>,
    /// About this many changes, since a page ends between versions; the server allows 1,000.
    pub limit: Option<u64>,
    /// Whether to send the values too.
    pub values: bool,
}

impl Client {
    /// Reads one page of the changes to a key or a prefix, newest first.
    pub fn history(&self, of: &Watched, query: &HistoryQuery) -> Result<HistoryPage, Error> {
        let request = (of.request("/v1/history"))
            .param("before", query.before)
            .param("limit", query.limit)
            .param("values", query.values.then_some(true));
        self.call(request, json)
    }

    /// The newest version that is not after `time`, to pass to any read as its `at`.
    ///
    /// It is the same for every `prefix`, which only has to be one that the token may read. A time
    /// before the history is refused as `HistoryGone`.
    pub fn version_at(&self, time: SystemTime, prefix: &str) -> Result<u64, Error> {
        let time = Timestamp::try_from(time).map_err(|error| Error::NotSent(error.into()))?;
        let request = Request::new(Method::GET, "/v1/keys")
            .param("prefix", Some(prefix))
            .param("limit", Some(1))
            .param("at", Some(time));
        Ok(self.call(request, json::<KeyPage>)?.version)
    }
}
