//! Following changes, across lost connections.
//!
//! The server sends server-sent events, each with a version. The watch keeps the version of the last
//! whole event, and asks for what came after it when it reconnects. Progress events move that
//! version on while the watched keys are quiet, so that it does not fall out of the history.

use std::io::{BufRead, BufReader};
use std::time::Duration;
use std::{fmt, thread};

use kv::wire::{ChangeEvent, Progress};
use ureq::BodyReader;
use ureq::http::Method;

use super::attempt::{Fault, header_text};
use super::request::Request;
use super::retry::Backoff;
use super::{Client, Error};

/// How often the server speaks on an idle stream.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// Which keys to watch, or to read the history of.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Watched {
    /// This one.
    Key(String),
    /// All that start with this, which may be empty.
    Prefix(String),
}

impl Watched {
    pub(super) fn request(&self, path: &str) -> Request<'static> {
        let request = Request::new(Method::GET, path);
        match self {
            Self::Key(key) => request.param("key", Some(key)),
            Self::Prefix(prefix) => request.param("prefix", Some(prefix)),
        }
    }
}

/// What a watch reports.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum WatchEvent {
    /// One version's changes to the watched keys.
    Change(ChangeEvent),
    /// Every change up to this version has been reported.
    Progress(u64),
}

/// Changes in order, none missing and none twice. It reconnects when the stream ends.
///
/// ```no_run
/// use kvctl::{WatchEvent, Watched};
///
/// # let client = kvctl::Client::builder("127.0.0.1:7001").build()?;
/// let mut watch = client.watch(Watched::Prefix("config/".to_owned()), None);
/// loop {
///     if let WatchEvent::Change(event) = watch.next_event()? {
///         event.changes.iter().for_each(|change| println!("{} changed", change.key));
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Watch {
    client: Client,
    watched: Watched,
    after: Option<u64>,
    stream: Option<BufReader<BodyReader<'static>>>,
    backoff: Backoff,
}

impl Client {
    /// Watches for changes after version `after`, or from the moment that it first connects, which
    /// is in [`Watch::next_event`].
    pub fn watch(&self, watched: Watched, after: Option<u64>) -> Watch {
        Watch { client: self.clone(), watched, after, stream: None, backoff: Backoff::new() }
    }
}

impl Watch {
    /// Waits for the next event.
    ///
    /// The refusal `HistoryGone` means that changes were missed: list the keys, and watch after the
    /// list's version. After any other error, calling again goes on from the same place.
    pub fn next_event(&mut self) -> Result<WatchEvent, Error> {
        loop {
            let mut stream = match self.stream.take() {
                Some(stream) => stream,
                None => self.connect()?,
            };
            let Some((name, data)) = read_event(&mut stream) else {
                thread::sleep(self.backoff.next_pause());
                continue;
            };
            let garbled = |error: serde_json::Error| Error::NoAnswer(error.into());
            let event = match name.as_str() {
                "change" => WatchEvent::Change(serde_json::from_str(&data).map_err(garbled)?),
                "progress" => WatchEvent::Progress(
                    serde_json::from_str::<Progress>(&data).map_err(garbled)?.version,
                ),
                "gone" => {
                    return Err(Error::Refused(serde_json::from_str(&data).map_err(garbled)?));
                }
                _ => {
                    self.stream = Some(stream);
                    continue;
                }
            };
            let (WatchEvent::Change(ChangeEvent { version, .. }) | WatchEvent::Progress(version)) =
                event;
            self.after = Some(version);
            self.stream = Some(stream);
            self.backoff = Backoff::new();
            return Ok(event);
        }
    }

    fn connect(&self) -> Result<BufReader<BodyReader<'static>>, Error> {
        let request = self.watched.request("/v1/watch").param("after", self.after);
        let request = Request { wait: HEARTBEAT, ..request };
        self.client.call(request, |response| match header_text(&response, "content-type") {
            Some(kind) if kind.starts_with("text/event-stream") => {
                Ok(BufReader::new(response.into_body().into_reader()))
            }
            _ => Err(Fault::Malformed("it is not an event stream".into())),
        })
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { watched, after, .. } = self;
        f.debug_struct("Watch").field("watched", watched).field("after", after).finish()
    }
}

/// The name and data of the next server-sent event; `None` if the stream ends before it does.
fn read_event(stream: &mut impl BufRead) -> Option<(String, String)> {
    let (mut name, mut data) = (String::new(), String::new());
    for line in stream.lines() {
        let line = line.ok()?;
        match line.split_once(':') {
            Some(("event", value)) => value.trim().clone_into(&mut name),
            Some(("data", value)) => data.extend([value, "\n"]),
            None if line.is_empty() => return Some((name, data)),
            _ => {}
        }
    }
    None
}
