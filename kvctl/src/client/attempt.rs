//! Sending a request once, and saying how it ended.

use std::io::{self, Read};
use std::time::Duration;

use kvd::wire::Problem;
use serde::de::DeserializeOwned;
use ureq::http::{self, StatusCode, header};
use ureq::{AsSendBody, Body};

use super::Client;
use super::connection::{BUFFER_BYTES, NotConnected};
use super::error::Cause;
use super::request::Request;

/// A larger body waits for the server's consent, or a refusal could be lost in a reset connection.
const UNASKED_BODY_BYTES: usize = 64 << 10;

/// The most that is read of an error's body.
const PROBLEM_BYTES: u64 = 1 << 20;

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
    Lost(Cause),
    /// The request may still be on its way.
    #[error("the server did not answer in time")]
    Silent,
    /// A proxy gave up. The request may still be on its way.
    #[error("HTTP {0}")]
    Abandoned(StatusCode),
    /// Whatever answered does not speak this API.
    #[error("the answer is not that of a kvgroup or kvd server ({0})")]
    Foreign(Cause),
    #[error("{problem}")]
    Refused { problem: Box<Problem>, retry_after: Duration },
}

impl Fault {
    /// Whether the request may reach the store even after a later attempt has.
    pub(super) fn may_yet_arrive(&self) -> bool {
        matches!(self, Self::Silent | Self::Abandoned(_))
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
                    Err(other) => Self::Lost(other),
                }
            }
            ureq::Error::Timeout(_) => Self::Silent,
            ureq::Error::Io(error) => Self::Lost(error.into()),
            ureq::Error::Protocol(_) | ureq::Error::LargeResponseHeader(..) => {
                Self::Foreign("it is not HTTP; if the server uses TLS, say https://".into())
            }
            error => Self::Lost(error.into()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        ureq::Error::from(error).into()
    }
}

impl Client {
    /// Sends `request`, and gives its answer if that is a success.
    pub(super) fn attempt(&self, request: &Request, patience: Duration) -> Result<Response, Fault> {
        if request.target.len() > BUFFER_BYTES / 2 {
            return Err(Fault::Unsendable("a key, prefix or name is far over 1,024 bytes".into()));
        }
        let mut head = http::Request::builder()
            .method(request.method.clone())
            .uri([&*self.server, &request.target].concat());
        if let Some(authorization) = &self.authorization {
            head = head.header(header::AUTHORIZATION, authorization);
        }
        for (name, value) in &request.headers {
            head = head.header(name, value);
        }
        if request.body.is_some_and(|body| body.len() > UNASKED_BODY_BYTES) {
            head = head.header(header::EXPECT, "100-continue");
        }
        let response = match request.body {
            Some(body) => self.run(head.body(body), patience, request.wait),
            None => self.run(head.body(()), patience, request.wait),
        }?;
        let unchanged = response.status() == StatusCode::NOT_MODIFIED && !request.writes;
        if response.status().is_success() || unchanged {
            Ok(response)
        } else {
            Err(refusal(response))
        }
    }

    fn run(
        &self,
        request: http::Result<http::Request<impl AsSendBody>>,
        patience: Duration,
        wait: Duration,
    ) -> Result<Response, Fault> {
        let mut request = request.map_err(|error| Fault::Unsendable(error.into()))?;
        if !wait.is_zero() || self.agent.config().timeout_per_read() != Some(patience) {
            request = (self.agent.configure_request(request))
                .timeout_connect(Some(patience))
                .timeout_per_write(Some(patience))
                .timeout_per_read(Some(patience + wait))
                .build();
        }
        Ok(self.agent.run(request)?)
    }
}

fn refusal(mut response: Response) -> Fault {
    let status = response.status();
    let seconds = header_text(&response, "retry-after").and_then(|text| text.parse().ok());
    let retry_after = Duration::from_secs(seconds.unwrap_or(0));
    let mut json = Vec::new();
    if let Err(error) = response.body_mut().as_reader().take(PROBLEM_BYTES).read_to_end(&mut json) {
        return if status.is_server_error() { Fault::Abandoned(status) } else { error.into() };
    }
    match serde_json::from_slice(&json) {
        Ok(problem) => Fault::Refused { problem, retry_after },
        Err(_) if status.is_server_error() => Fault::Abandoned(status),
        Err(_) => Fault::Foreign(format!("HTTP {status}").into()),
    }
}

pub(super) fn header_text<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The version in the answer's `ETag`.
pub(super) fn version(response: &Response) -> Result<u64, Fault> {
    // A proxy that compresses weakens the tag.
    header_text(response, "etag")
        .and_then(|tag| tag.trim_start_matches("W/").trim_matches('"').parse().ok())
        .ok_or_else(|| Fault::Foreign("it has no version".into()))
}

/// The whole body. Reading it frees the connection for the next request.
pub(super) fn bytes(response: Response) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    response.into_body().into_reader().read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn json<T: DeserializeOwned>(response: Response) -> Result<T, Fault> {
    serde_json::from_slice(&bytes(response)?).map_err(|error| Fault::Foreign(error.into()))
}
