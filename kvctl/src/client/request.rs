//! One request, ready to be sent any number of times.
//!
//! A key or log name goes into the path as one percent-encoded segment. Many proxies decode the
//! path and merge its slashes, which turns `/app/x` into `app/x`, another valid key. So the name
//! also travels in `Expect-Name`, which proxies leave alone, and the server refuses a request in
//! which the two differ.

use std::fmt::{Display, Write};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use ureq::http::{HeaderName, Method};

use super::builder::usable;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `text` as one segment of a path, or as the value of a parameter.
fn encoded(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

pub(super) struct Request<'a> {
    pub(super) method: Method,
    /// The path and the query, but for `wait`.
    pub(super) target: String,
    /// The key or log name in the path, as the caller gave it.
    pub(super) name: Option<&'a str>,
    pub(super) headers: Vec<(HeaderName, String)>,
    pub(super) body: Option<&'a [u8]>,
    /// Whether it may change what is stored.
    pub(super) writes: bool,
    /// How long the server may rightly stay silent, on top of the client's timeout.
    pub(super) wait: Duration,
    /// Whether the server is told `wait`, which each retry shortens by the time already waited.
    pub(super) long_poll: bool,
}

impl<'a> Request<'a> {
    pub(super) fn new(method: Method, path: impl Into<String>) -> Self {
        let writes = method != Method::GET;
        let (target, headers) = (path.into(), Vec::new());
        let (wait, long_poll) = (Duration::ZERO, false);
        Self { method, target, name: None, headers, body: None, writes, wait, long_poll }
    }

    /// A request for the path `{collection}/{name}{rest}`.
    pub(super) fn named(method: Method, collection: &str, name: &'a str, rest: &str) -> Self {
        let encoded = encoded(name).to_string();
        let path = format!("{collection}/{encoded}{rest}");
        let headers = vec![(HeaderName::from_static("expect-name"), encoded)];
        Self { name: Some(name), headers, ..Self::new(method, path) }
    }

    /// Whether a proxy that resolves `..` would route this to something other than the server,
    /// which then has no chance to refuse it.
    pub(super) fn escapes_its_collection(&self) -> bool {
        let mut segments = self.name.unwrap_or_default().split('/');
        let depth = segments.try_fold(0_usize, |depth, segment| match segment {
            "" | "." => Some(depth),
            ".." => depth.checked_sub(1),
            _ => Some(depth + 1),
        });
        depth.is_none()
    }

    /// Adds a query parameter, if it has a value.
    pub(super) fn param(mut self, name: &str, value: Option<impl Display>) -> Self {
        if let Some(value) = value {
            let separator = if self.target.contains('?') { '&' } else { '?' };
            // Writing to a string cannot fail.
            let _ = write!(self.target, "{separator}{name}={}", encoded(&value.to_string()));
        }
        self
    }

    /// Adds a length of time, rounded up, since zero can mean something else than very short.
    pub(super) fn duration(self, name: &str, duration: Option<Duration>) -> Self {
        self.param(name, duration.map(|it| format!("{}ms", it.as_nanos().div_ceil(1_000_000))))
    }

    /// Asks the server to hold its answer for up to `wait`.
    pub(super) fn wait(self, wait: Option<Duration>) -> Self {
        let Some(wait) = wait.map(usable) else { return self };
        Self { wait, long_poll: true, ..self }
    }

    /// The URL for the next attempt.
    pub(super) fn url(&self, server: &str) -> String {
        let url = Self::new(Method::GET, [server, &self.target].concat());
        url.duration("wait", self.long_poll.then_some(self.wait)).target
    }

    pub(super) fn body(self, body: &'a [u8]) -> Self {
        Self { body: Some(body), ..self }
    }
}
