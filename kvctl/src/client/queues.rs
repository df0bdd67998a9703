//! Requests on queues. A queue is a prefix, and a job is a key under it.
//!
//! A claim hides a job from other claims for a time, and gives it a new version. That version
//! proves the claim: a worker deletes the job, extends the claim or gives the job back only while the
//! job still has it.

use std::time::Duration;

use kv::wire::{Claimed, KeyInfo, Name, Pushed};
use ureq::http::Method;

use super::attempt::{json, version};
use super::keys::Condition;
use super::request::Request;
use super::{Client, Error, PutOptions};

const CLAIM: &str = "/v1/claim";

/// The options of [`Client::claim`]. The default takes one job, for 30 s, without waiting.
///
/// ```no_run
/// use std::time::Duration;
///
/// # let client = kvctl::Client::builder("127.0.0.1:7001").build()?;
/// client.push("jobs/", "resize a.png")?;
/// let patiently = kvctl::ClaimOptions::default().wait(Duration::from_secs(60));
/// for job in client.claim("jobs/", patiently)? {
///     println!("working on {}", job.key);
///     client.delete_if(&job.key, job.version)?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct ClaimOptions {
    hold: Option<Duration>,
    limit: Option<u64>,
    wait: Option<Duration>,
}

impl ClaimOptions {
    /// Lets the claims lapse after `hold`.
    pub fn hold(self, hold: impl Into<Option<Duration>>) -> Self {
        Self { hold: hold.into(), ..self }
    }

    /// Takes up to `limit` jobs; the server allows 1,000.
    pub fn limit(self, limit: impl Into<Option<u64>>) -> Self {
        Self { limit: limit.into(), ..self }
    }

    /// Waits for a job for up to `wait`, which may be 10 minutes at most.
    pub fn wait(self, wait: impl Into<Option<Duration>>) -> Self {
        Self { wait: wait.into(), ..self }
    }

    fn request(self, prefix: &str) -> Request<'static> {
        Request::new(Method::POST, CLAIM)
            .param("prefix", Some(prefix))
            .duration("for", self.hold)
            .param("limit", self.limit)
            .wait(self.wait)
            .body(&[])
    }
}

impl Client {
    /// Stores a job at the end of the queue `prefix`, which ends in `/`. Gives its key and version.
    pub fn push(&self, prefix: &str, value: impl AsRef<[u8]>) -> Result<(String, u64), Error> {
        self.push_with(prefix, value, PutOptions::default())
    }

    /// The same, with a delay, a time to live or a lease. The server refuses the other options.
    pub fn push_with(
        &self,
        prefix: &str,
        value: impl AsRef<[u8]>,
        options: PutOptions,
    ) -> Result<(String, u64), Error> {
        self.call(options.request(Method::POST, prefix).body(value.as_ref()), |response| {
            let version = version(&response)?;
            Ok((json::<Pushed>(response)?.key, version))
        })
    }

    /// Takes the first jobs under `prefix` that have no running claim, which may be none.
    pub fn claim(&self, prefix: &str, options: ClaimOptions) -> Result<Vec<KeyInfo>, Error> {
        Ok(self.call(options.request(prefix), json::<Claimed>)?.keys)
    }

    /// The same, but a job that has had `max_attempts` is moved under the prefix `dead` instead. If
    /// the answer has moved jobs and taken none, there may be more to take.
    pub fn claim_with_dead_letters(
        &self,
        prefix: &str,
        options: ClaimOptions,
        max_attempts: u32,
        dead: &str,
    ) -> Result<Claimed, Error> {
        let request = options.request(prefix).param("max_attempts", Some(max_attempts));
        self.call(request.param("dead", Some(dead)), json)
    }

    /// Lets the claim on a job that has this `version` lapse `hold` from now, and gives the job's
    /// new version. If another has claimed it since, the refusal is `ConditionFailed`.
    ///
    /// `None` means that the claim is lost too: it was extended, but the answer went missing, and
    /// the job had changed again by the time of the retry.
    pub fn extend_claim(
        &self,
        key: impl Into<Name>,
        version: u64,
        hold: Duration,
    ) -> Result<Option<u64>, Error> {
        let (key, key_base64) = key.into().into_members();
        let mut request = Request::new(Method::POST, CLAIM)
            .param("key", key_base64.is_none().then_some(key))
            .param("key_base64", key_base64)
            .duration("for", Some(hold));
        request.headers.push(Condition::Version(version).header());
        Ok(self.call(request.body(&[]), json::<Claimed>)?.keys.first().map(|job| job.version))
    }

    /// Ends the claim on a job that has this `version`, so that the next claim can take it.
    pub fn give_back(&self, key: impl Into<Name>, version: u64) -> Result<(), Error> {
        self.extend_claim(key, version, Duration::ZERO).map(drop)
    }
}
