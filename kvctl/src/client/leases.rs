//! Requests on leases. A lease is one heartbeat for many keys, which all go when it ends.
//!
//! A lease that is unknown or past its deadline is an ordinary answer to a look or a revocation. To
//! a renewal it is the refusal `LeaseNotFound`, which a holder must not be able to overlook.

use kv::wire::{Lease, LeaseInfo, LeasePage, ProblemKind, Ttl};
use ureq::http::Method;

use super::attempt::{bytes, json};
use super::error::none_if;
use super::request::Request;
use super::{Client, Error};

const LEASES: &str = "/v1/leases";

impl Client {
    /// Makes a lease that ends once it has not been renewed for `ttl`, which is 1 s at least.
    ///
    /// ```no_run
    /// # let client = kvctl::Client::builder("127.0.0.1:7001").build()?;
    /// let lease = client.lease_grant("10s".parse()?)?;
    /// client.put_with("nodes/1", "10.0.0.1", kvctl::PutOptions::default().lease(lease.id))?;
    /// loop {
    ///     std::thread::sleep(std::time::Duration::from_secs(3));
    ///     client.lease_renew(lease.id)?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn lease_grant(&self, ttl: Ttl) -> Result<Lease, Error> {
        self.call(Request::new(Method::POST, LEASES).param("ttl", Some(ttl)).body(&[]), json)
    }

    /// Gives a lease its full time again. Count that from before the call.
    pub fn lease_renew(&self, id: u64) -> Result<Lease, Error> {
        let request = Request::new(Method::POST, format!("{LEASES}/{id}/renew")).body(&[]);
        self.call(Request { writes: false, ..request }, json)
    }

    /// Reads a lease; `None` if it has ended, or never was.
    pub fn lease_get(&self, id: u64) -> Result<Option<LeaseInfo>, Error> {
        let request = Request::new(Method::GET, format!("{LEASES}/{id}"));
        none_if(ProblemKind::LeaseNotFound, self.call(request, json))
    }

    /// Reads one page of the leases that the token may see, oldest first.
    pub fn lease_list(&self, after: Option<u64>) -> Result<LeasePage, Error> {
        let request = Request::new(Method::GET, LEASES).param("after", after);
        self.call(request.param("limit", Some(1000)), json)
    }

    /// Ends a lease and removes its keys; false if it had ended, or never was.
    pub fn lease_revoke(&self, id: u64) -> Result<bool, Error> {
        let request = Request::new(Method::DELETE, format!("{LEASES}/{id}"));
        Ok(none_if(ProblemKind::LeaseNotFound, self.call(request, bytes))?.is_some())
    }
}
