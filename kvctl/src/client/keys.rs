//! Requests on keys, alone and in transactions.
//!
//! An absent key is an ordinary answer, `None` or `false`, but only when the server itself says so.
//! A 404 from anything else is an error.

use std::time::Duration;

use kv::wire::{Delay, KeyPage, OpKind, ProblemKind, Ttl, Txn, TxnAnswer, Usage};
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderName, Method, header};

use super::attempt::{bytes, header_text, json, version};
use super::error::none_if;
use super::request::Request;
use super::{Client, Error};

/// What a key holds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The value.
    pub value: Vec<u8>,
    /// The version of its last write.
    pub version: u64,
    /// When it expires, in RFC 3339.
    pub expires_at: Option<String>,
    /// The lease that it ends with.
    pub lease: Option<u64>,
    /// When it was last written, in RFC 3339, if that is known.
    pub written_at: Option<String>,
    /// The name of the token that wrote it, if that has one.
    pub written_by: Option<String>,
}

/// What must hold for a put to happen. If it does not, the refusal is `ConditionFailed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// The key has this version.
    Version(u64),
    /// The key does not exist.
    Absent,
}

impl Condition {
    pub(super) fn header(self) -> (HeaderName, String) {
        match self {
            Self::Version(version) => (header::IF_MATCH, format!("\"{version}\"")),
            Self::Absent => (header::IF_NONE_MATCH, "*".to_owned()),
        }
    }
}

/// The options of [`Client::put_with`].
///
/// ```no_run
/// use kvctl::wire::{ProblemKind, Ttl};
/// use kvctl::{Condition, PutOptions};
///
/// # let client = kvctl::Client::builder("127.0.0.1:7001").build()?;
/// let term = PutOptions::default().condition(Condition::Absent).ttl("30s".parse::<Ttl>()?);
/// match client.put_with("leader", "node-1", term) {
///     Err(error) if error.is(ProblemKind::ConditionFailed) => println!("another node leads"),
///     stored => println!("leading, with the fencing token {}", stored?),
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct PutOptions {
    condition: Option<Condition>,
    ttl: Option<Ttl>,
    lease: Option<u64>,
    wait: Option<Duration>,
    delay: Option<Delay>,
}

impl PutOptions {
    /// Stores the value only if `condition` holds.
    pub fn condition(self, condition: impl Into<Option<Condition>>) -> Self {
        Self { condition: condition.into(), ..self }
    }

    /// Lets the key expire after `ttl`.
    pub fn ttl(self, ttl: impl Into<Option<Ttl>>) -> Self {
        Self { ttl: ttl.into(), ..self }
    }

    /// Lets the key live as long as this [lease](Client::lease_grant), instead of a time to live.
    pub fn lease(self, lease: impl Into<Option<u64>>) -> Self {
        Self { lease: lease.into(), ..self }
    }

    /// With [`Condition::Absent`], waits in line for up to `wait` until the key is absent. Waiters
    /// are served in order of arrival. A retry joins the line at its end.
    pub fn wait(self, wait: impl Into<Option<Duration>>) -> Self {
        Self { wait: wait.into(), ..self }
    }

    /// For a [push](Client::push_with): keeps the job from claims for this long.
    pub fn delay(self, delay: impl Into<Option<Delay>>) -> Self {
        Self { delay: delay.into(), ..self }
    }

    pub(super) fn request(self, method: Method, key: &str) -> Request<'_> {
        on_key(method, key, self.condition)
            .param("ttl", self.ttl)
            .param("lease", self.lease)
            .duration("delay", self.delay.map(Delay::get))
            .wait(self.wait)
    }
}

/// Which page of keys [`Client::list`] reads. The default is the first page of all keys.
///
/// ```no_run
/// # let client = kvctl::Client::builder("127.0.0.1:7001").build()?;
/// let mut query = kvctl::ListQuery::default();
/// query.prefix = "config/".to_owned();
/// loop {
///     let page = client.list(&query)?;
///     page.keys.iter().for_each(|info| println!("{}", info.name()));
///     if !query.advance(&page) {
///         break;
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ListQuery {
    /// Only keys that start with this.
    pub prefix: String,
    /// Only keys after this one.
    pub after: Option<String>,
    /// At most this many; the server allows 1,000.
    pub limit: Option<u64>,
    /// Whether to send the values too.
    pub values: bool,
    /// Folds keys that hold this after the prefix.
    pub delimiter: Option<String>,
    /// Reads the store as it was at this version, which [`Client::version_at`] finds for a time.
    pub at: Option<u64>,
    /// Lists backwards; `after` then means "before".
    pub reverse: bool,
    /// Only keys with a running claim. The server knows those only for the present, so not with `at`.
    pub claimed: bool,
}

impl ListQuery {
    /// Moves on to the page after `page`, at the same version of the store unless the list is of
    /// `claimed` keys. False after the last.
    pub fn advance(&mut self, page: &KeyPage) -> bool {
        self.at = (!self.claimed).then_some(page.version);
        self.after.clone_from(&page.next_after);
        self.after.is_some()
    }
}

fn on_key(method: Method, key: &str, condition: Option<Condition>) -> Request<'_> {
    let mut request = Request::named(method, "/v1/keys", key, "");
    request.headers.extend(condition.map(Condition::header));
    request
}

impl Client {
    /// Reads a key; `None` if it is absent.
    pub fn get(&self, key: &str) -> Result<Option<Entry>, Error> {
        self.entry(on_key(Method::GET, key, None))
    }

    /// Reads a key as it was at `version`.
    pub fn get_at(&self, key: &str, version: u64) -> Result<Option<Entry>, Error> {
        self.entry(on_key(Method::GET, key, None).param("at", Some(version)))
    }

    fn entry(&self, request: Request) -> Result<Option<Entry>, Error> {
        let entry = self.call(request, |response| {
            let version = version(&response)?;
            let expires_at = header_text(&response, "expires-at").map(str::to_owned);
            let lease = header_text(&response, "lease").and_then(|id| id.parse().ok());
            let written_at = header_text(&response, "written-at").map(str::to_owned);
            let written_by = header_text(&response, "written-by")
                .map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned());
            Ok(Entry {
                value: bytes(response)?,
                version,
                expires_at,
                lease,
                written_at,
                written_by,
            })
        });
        none_if(ProblemKind::KeyNotFound, entry)
    }

    /// Waits until a key no longer has this version; false if it still does after `wait`, which
    /// may be 10 minutes at most.
    pub fn wait_for_change(&self, key: &str, version: u64, wait: Duration) -> Result<bool, Error> {
        let mut request = on_key(Method::GET, key, None).wait(Some(wait));
        request.headers.push((header::IF_NONE_MATCH, format!("\"{version}\"")));
        let changed = self.call(request, |response| {
            let changed = response.status().is_success();
            bytes(response).map(|_| changed)
        });
        Ok(none_if(ProblemKind::KeyNotFound, changed)?.unwrap_or(true))
    }

    /// Stores a value, and gives its version.
    pub fn put(&self, key: &str, value: impl AsRef<[u8]>) -> Result<u64, Error> {
        self.put_with(key, value, PutOptions::default())
    }

    /// Stores a value under a condition, or with a time to live or a lease, and gives its version.
    pub fn put_with(
        &self,
        key: &str,
        value: impl AsRef<[u8]>,
        options: PutOptions,
    ) -> Result<u64, Error> {
        let request = options.request(Method::PUT, key);
        self.call(request.body(value.as_ref()), |response| version(&response))
    }

    /// Removes a key; false if it was absent.
    pub fn delete(&self, key: &str) -> Result<bool, Error> {
        self.remove(on_key(Method::DELETE, key, None))
    }

    /// Removes a key that has this version; false if it was absent.
    pub fn delete_if(&self, key: &str, version: u64) -> Result<bool, Error> {
        self.remove(on_key(Method::DELETE, key, Some(Condition::Version(version))))
    }

    fn remove(&self, request: Request) -> Result<bool, Error> {
        Ok(none_if(ProblemKind::KeyNotFound, self.call(request, bytes))?.is_some())
    }

    /// Reads one page of keys. [`ListQuery::advance`] leads to the next.
    pub fn list(&self, query: &ListQuery) -> Result<KeyPage, Error> {
        let request = Request::new(Method::GET, "/v1/keys")
            .param("prefix", Some(&query.prefix).filter(|prefix| !prefix.is_empty()))
            .param("after", query.after.as_ref())
            .param("limit", query.limit)
            .param("values", query.values.then_some(true))
            .param("delimiter", query.delimiter.as_ref())
            .param("at", query.at)
            .param("reverse", query.reverse.then_some(true))
            .param("claimed", query.claimed.then_some(true));
        self.call(request, json)
    }

    /// Counts one page of the keys under `prefix` and their bytes, with a share for each deeper
    /// prefix that ends in `delimiter`. Pass its `next_after` as `after`, and add the pages up.
    pub fn usage(
        &self,
        prefix: &str,
        delimiter: Option<&str>,
        after: Option<&str>,
    ) -> Result<Usage, Error> {
        let request = Request::new(Method::GET, "/v1/usage")
            .param("prefix", Some(prefix).filter(|prefix| !prefix.is_empty()))
            .param("delimiter", delimiter)
            .param("after", after);
        self.call(request, json)
    }

    /// Runs a transaction: all of it, or nothing.
    pub fn txn(&self, txn: &Txn) -> Result<TxnAnswer, Error> {
        let body = serde_json::to_vec(txn).map_err(|error| Error::NotSent(error.into()))?;
        let writes = txn.ops.iter().any(|op| op.op != OpKind::Get);
        self.call(Request { writes, ..Request::new(Method::POST, "/v1/txn").body(&body) }, json)
    }
}
