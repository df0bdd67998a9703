//! Requests on the server as a whole.

use std::io::Read;
use std::time::Duration;

use kv::wire::{Compacted, Health, Identity, Status};
use ureq::http::Method;

use super::attempt::json;
use super::request::Request;
use super::{Client, Error};

/// How long the server may be busy writing a snapshot before it says anything.
const SNAPSHOT_TIME: Duration = Duration::from_secs(10 * 60);

impl Client {
    /// Asks whether writes can be stored. A server that says no has still answered, so look at
    /// [`Health::status`].
    pub fn health(&self) -> Result<Health, Error> {
        self.call(Request::new(Method::GET, "/healthz"), json)
    }

    /// Reads the store's size, activity and limits.
    pub fn status(&self) -> Result<Status, Error> {
        self.call(Request::new(Method::GET, "/v1/status"), json)
    }

    /// Asks for the name and the grants of this client's token or certificate.
    pub fn whoami(&self) -> Result<Identity, Error> {
        self.call(Request::new(Method::GET, "/v1/whoami"), json)
    }

    /// Has the server take a snapshot and erase the history on disk before it.
    pub fn compact(&self) -> Result<Compacted, Error> {
        let request = Request::new(Method::POST, "/v1/compact").body(&[]);
        self.call(Request { writes: false, wait: SNAPSHOT_TIME, ..request }, json)
    }

    /// Starts a backup, and gives its bytes.
    pub fn backup(&self) -> Result<impl Read + use<>, Error> {
        let request = Request { wait: SNAPSHOT_TIME, ..Request::new(Method::GET, "/v1/backup") };
        Ok(self.call(request, Ok)?.into_body().into_reader())
    }
}
