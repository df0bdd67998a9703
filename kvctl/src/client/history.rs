//! Requests on the store's past, which reaches as far back as the server's history.

use std::time::SystemTime;

use jiff::Timestamp;
use kvd::wire::KeyPage;
use ureq::http::Method;

use super::attempt::json;
use super::request::Request;
use super::{Client, Error};

impl Client {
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
