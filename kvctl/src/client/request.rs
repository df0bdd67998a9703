//! One request, ready to be sent any number of times.

use std::fmt::{Display, Write};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use ureq::http::{HeaderName, Method};

use super::builder::usable;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `text` as one segment of a path, or as the value of a parameter.
pub(super) fn encoded(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

pub(super) struct Request<'a> {
    pub(super) method: Method,
    /// The path and the query.
    pub(super) target: String,
    pub(super) headers: Vec<(HeaderName, String)>,
    pub(super) body: Option<&'a [u8]>,
    /// Whether it may change keys or logs.
    pub(super) writes: bool,
    /// How long the server may rightly stay silent, on top of the client's timeout.
    pub(super) wait: Duration,
}

impl<'a> Request<'a> {
    pub(super) fn new(method: Method, path: impl Into<String>) -> Self {
        let writes = method != Method::GET;
        let target = path.into();
        Self { method, target, headers: Vec::new(), body: None, writes, wait: Duration::ZERO }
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

    /// Asks the server to hold its answer for up to `wait`.
    pub(super) fn wait(self, wait: Option<Duration>) -> Self {
        let Some(wait) = wait.map(usable) else { return self };
        Self { wait, ..self.param("wait", Some(format_args!("{}ms", wait.as_millis()))) }
    }

    pub(super) fn body(self, body: &'a [u8]) -> Self {
        Self { body: Some(body), ..self }
    }
}
