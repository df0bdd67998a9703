//! Sending a request once, and classifying how it ended.
//!
//! The classes of [`Fault`] differ in what they prove about a write: that it never left, that it was
//! refused, or nothing at all. `retry` reasons from them alone, so every doubtful case must land in
//! a class that proves nothing.

use std::io::{self, Read};
use std::time::Duration;

use kv::wire::{Problem, ProblemKind};
use serde::de::DeserializeOwned;
use ureq::http::{self, StatusCode, header};
use ureq::{AsSendBody, Body};

use super::Client;
use super::connection::{BUFFER_BYTES, NotConnected};
use super::error::Cause;
use super::request::Request;

/// A larger body waits for the server's consent, or a refusal could be lost in a reset connection.
const EXPECT_CONTINUE_BYTES: usize = 64 << 10;

/// The most that is read of an error's body.
const MAX_PROBLEM_BYTES: u64 = 1 << 20;

pub(super) type Response = http::Response<Body>;

/// How one attempt failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    /// The request cannot be sent, now or later.
    #[error("{0}")]
    Unsendable(Cause),
    #[error("{0}")]
    NotConnected(Cause),
    /// The connection ended before the whole answer came.
    #[error("{0}")]
    ConnectionLost(Cause),
    /// The request may still be on its way.
    #[error("the server did not answer in time")]
    TimedOut,
    /// A proxy gave up. The request may still be on its way.
    #[error("HTTP {0}")]
    GatewayError(StatusCode),
    /// A proxy answered with a 4xx or a redirect of its own, instead of passing the request on.
    #[error("{0}")]
    Intercepted(Box<Problem>),
    /// Whatever answered does not speak this API.
    #[error("the answer is not that of a kvgroup or kvd server ({0})")]
    Malformed(Cause),
    #[error("{problem}")]
    Refused { problem: Box<Problem>, retry_after: Duration },
}

impl Fault {
    /// Whether another server of the group might have done better.
    fn is_of_the_server(&self) -> bool {
        match self {
            Self::Refused { problem, .. } => problem.kind == ProblemKind::StoreUnavailable,
            Self::Unsendable(_) | Self::Intercepted(_) | Self::Malformed(_) => false,
            _ => true,
        }
    }

    /// Whether the request may reach the store even after a later attempt has.
    pub(super) fn may_be_in_flight(&self) -> bool {
        matches!(self, Self::TimedOut | Self::GatewayError(_))
    }
}

impl From<ureq::Error> for Fault {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Other(other) => {
                match other.downcast::<NotConnected>().map(|error| error.0) {
                    // This is how rustls reports a bad certificate, or a server without TLS.
                    Ok(ureq::Error::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                        Self::Unsendable(format!("TLS failed: {error}").into())
                    }
                    Ok(ureq::Error::Io(error)) => Self::NotConnected(error.into()),
                    Ok(error) => Self::NotConnected(error.into()),
                    Err(other) => Self::ConnectionLost(other),
                }
            }
            ureq::Error::Timeout(_) => Self::TimedOut,
            ureq::Error::Io(error) => Self::ConnectionLost(error.into()),
            ureq::Error::Protocol(_) | ureq::Error::LargeResponseHeader(..) => {
                Self::Malformed("it is not HTTP; if the server uses TLS, say https://".into())
            }
            error => Self::ConnectionLost(error.into()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        ureq::Error::from(error).into()
    }
}

impl Client {
    /// Sends `request` to the first server that takes a connection, and gives its answer if that is
    /// a success.
    pub(super) fn attempt(&self, request: &Request, timeout: Duration) -> Result<Response, Fault> {
        let mut untried = self.servers.count();
        loop {
            let (server, turn) = self.servers.current();
            let answer = self.send(server, request, timeout);
            if answer.as_ref().is_err_and(Fault::is_of_the_server) {
                self.servers.move_on(turn);
            }
            untried -= 1;
            if untried == 0 || !matches!(answer, Err(Fault::NotConnected(_))) {
                return answer;
            }
        }
    }

    fn send(&self, server: &str, request: &Request, timeout: Duration) -> Result<Response, Fault> {
        if request.target.len() > BUFFER_BYTES / 2 {
            return Err(Fault::Unsendable("a key, prefix or name is far over 1,024 bytes".into()));
        }
        if request.escapes_its_collection() {
            let detail = "the name is not valid: it has .. between slashes";
            let problem = local_problem(ProblemKind::InvalidKey, StatusCode::BAD_REQUEST, detail);
            return Err(Fault::Refused { problem, retry_after: Duration::ZERO });
        }
        let mut head =
            http::Request::builder().method(request.method.clone()).uri(request.url(server));
        if let Some(authorization) = &self.authorization {
            head = head.header(header::AUTHORIZATION, authorization);
        }
        for (name, value) in &request.headers {
            head = head.header(name, value);
        }
        if request.body.is_some_and(|body| body.len() > EXPECT_CONTINUE_BYTES) {
            head = head.header(header::EXPECT, "100-continue");
        }
        let response = match request.body {
            Some(body) => self.run(head.body(body), timeout, request.wait),
            None => self.run(head.body(()), timeout, request.wait),
        }?;
        let unchanged = response.status() == StatusCode::NOT_MODIFIED && !request.writes;
        // Of all the server's 503s, only the answer of `/healthz` is not a problem.
        let unhealthy = request.target == "/healthz"
            && response.status() == StatusCode::SERVICE_UNAVAILABLE
            && header_text(&response, "content-type") == Some("application/json");
        if response.status().is_success() || unchanged || unhealthy {
            Ok(response)
        } else {
            Err(classify_error(response))
        }
    }

    fn run(
        &self,
        request: http::Result<http::Request<impl AsSendBody>>,
        timeout: Duration,
        wait: Duration,
    ) -> Result<Response, Fault> {
        let mut request = request.map_err(|error| Fault::Unsendable(error.into()))?;
        if !wait.is_zero() || self.agent.config().timeout_per_read() != Some(timeout) {
            request = (self.agent.configure_request(request))
                .timeout_connect(Some(self.servers.connect_timeout(timeout)))
                .timeout_per_write(Some(timeout))
                .timeout_per_read(Some(timeout + wait))
                .build();
        }
        Ok(self.agent.run(request)?)
    }
}

/// Tells the server's own errors, which are problem details, from a proxy's.
fn classify_error(mut response: Response) -> Fault {
    let status = response.status();
    let seconds = header_text(&response, "retry-after").and_then(|text| text.parse().ok());
    let retry_after = Duration::from_secs(seconds.unwrap_or(0));
    let mut json = Vec::new();
    if let Err(error) =
        response.body_mut().as_reader().take(MAX_PROBLEM_BYTES).read_to_end(&mut json)
    {
        return if status.is_server_error() { Fault::GatewayError(status) } else { error.into() };
    }
    // Some gateways write problem details too, under types of their own.
    let from_gateway = |problem: &Problem| {
        problem.kind == ProblemKind::Other && matches!(status.as_u16(), 413 | 502 | 504)
    };
    match serde_json::from_slice::<Box<Problem>>(&json) {
        Ok(problem) if !from_gateway(&problem) => Fault::Refused { problem, retry_after },
        _ if status.is_server_error() => Fault::GatewayError(status),
        _ if status.is_client_error() || status.is_redirection() => intercepted(&response),
        _ => Fault::Malformed(format!("HTTP {status}").into()),
    }
}

fn intercepted(response: &Response) -> Fault {
    let status = response.status();
    let mut detail = format!("a proxy or another server answered HTTP {status}");
    let mut kind = ProblemKind::Other;
    if status == StatusCode::PAYLOAD_TOO_LARGE {
        kind = ProblemKind::TooLarge;
        detail += "; raise its limit on bodies (client_max_body_size in nginx)";
    } else if let Some(location) = header_text(response, "location") {
        // The query of a redirect to a sign-in page can hold a secret.
        let location = location.split(['?', '#']).next().unwrap_or_default();
        detail += &format!(", to {location}; redirects are not followed, so use the final address");
    }
    Fault::Intercepted(local_problem(kind, status, &detail))
}

/// A refusal that did not come from the server, in the server's form.
fn local_problem(kind: ProblemKind, status: StatusCode, detail: &str) -> Box<Problem> {
    let problem = serde_json::json!({
        "type": kind,
        "title": status.canonical_reason().unwrap_or_default(),
        "status": status.as_u16(),
        "detail": detail,
        "outcome": "not-applied",
    });
    serde_json::from_value(problem).expect("these are all the members that a problem needs")
}

pub(super) fn header_text<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The version in the answer's `ETag`.
pub(super) fn version(response: &Response) -> Result<u64, Fault> {
    // A proxy that compresses weakens the tag.
    header_text(response, "etag")
        .and_then(|tag| tag.trim_start_matches("W/").trim_matches('"').parse().ok())
        .ok_or_else(|| Fault::Malformed("it has no version".into()))
}

/// The whole body. Reading it frees the connection for the next request.
pub(super) fn bytes(response: Response) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    response.into_body().into_reader().read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn json<T: DeserializeOwned>(response: Response) -> Result<T, Fault> {
    serde_json::from_slice(&bytes(response)?).map_err(|error| Fault::Malformed(error.into()))
}
