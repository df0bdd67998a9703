//! Changes as a stream of server-sent events.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io::Write;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream;
use kv::{Event, ReadError, Topic, Version, Watcher};
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::Call;
use crate::access::{Caller, Level};
use crate::answer;
use crate::app::App;
use crate::budget::FREE_ANSWER_BYTES;
use crate::metrics::Counted;
use crate::refusal::Refusal;
use crate::request::{key_from, parse_number};
use crate::wire::{Change, ChangeEvent, ChangeKind, Payload, ProblemKind, Progress};

const PROGRESS_AFTER: Duration = Duration::from_secs(15);

pub(super) async fn watch(call: Call) -> Result<Response, Refusal> {
    let Call { app, caller, query, request, .. } = call;
    let (topic, scope) = match (query.text("key"), query.prefix("prefix")?) {
        (None, prefix) => (Topic::Prefix(prefix.to_owned()), prefix),
        (Some(key), _) if query.text("prefix").is_none() => {
            (Topic::Key(key_from(key.as_bytes(), "key")?), key)
        }
        _ => return Err(Refusal::invalid("pass either key or prefix, not both")),
    };
    let mut after = query.number("after")?;
    if let Some(id) = request.headers.get("last-event-id") {
        let id = parse_number(id.to_str().unwrap_or_default(), "Last-Event-ID");
        after = Some(id.map_err(|it| Refusal::new(ProblemKind::InvalidHeader, it.problem()))?);
    }

    let feed = Feed {
        watcher: app.reader.watch(topic.clone(), after).map_err(|error| gone(app, error))?,
        app,
        caller,
        topic,
        scope: scope.to_owned(),
        progress_at: Instant::now(),
        has_caught_up: false,
        ended: false,
        _counted: Counted::new(&app.metrics.watchers),
    };
    let chunks = stream::unfold(feed, |mut feed| async {
        Some((Ok::<_, Infallible>(feed.next_chunk().await?), feed))
    });
    let mut response = answer::typed("text/event-stream", Body::from_stream(chunks));
    // Or nginx would hold events back until its buffer is full.
    let unbuffered = HeaderName::from_static("x-accel-buffering");
    response.headers_mut().insert(unbuffered, HeaderValue::from_static("no"));
    Ok(response)
}

/// It makes a chunk only when the connection asks for one, so a slow client holds just that.
struct Feed {
    app: &'static App,
    caller: Caller,
    topic: Topic,
    /// What the caller must be allowed to read.
    scope: String,
    watcher: Watcher,
    progress_at: Instant,
    has_caught_up: bool,
    ended: bool,
    _counted: Counted,
}

impl Feed {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let mut chunk = Vec::new();
        while chunk.is_empty() {
            let allowed = self.caller.require([(Level::Read, self.scope.as_str())]).is_ok();
            if self.ended || !allowed || *self.app.stopping.borrow() {
                return None;
            }
            match self.fill(&mut chunk) {
                Ok(needs_room) if chunk.is_empty() => self.wait(needs_room).await,
                Ok(_) => self.progress_at = Instant::now() + PROGRESS_AFTER,
                Err(error) => {
                    // With no id, or a client that reconnects would skip the gap.
                    write_event(&mut chunk, "gone", None, gone(self.app, error).problem());
                    self.ended = true;
                }
            }
        }
        chunk.shrink_to_fit();
        Some(self.app.budget.hold(chunk))
    }

    /// Adds the events that are ready. Says whether the next one must wait for memory.
    fn fill(&mut self, chunk: &mut Vec<u8>) -> Result<bool, ReadError> {
        while chunk.len() < FREE_ANSWER_BYTES / 2 {
            let Some(event) = self.watcher.next_event()? else {
                if !self.has_caught_up || (chunk.is_empty() && Instant::now() >= self.progress_at) {
                    let version = self.watcher.version();
                    write_event(
                        chunk,
                        "progress",
                        Some(version),
                        &Progress { version: version.get() },
                    );
                }
                self.has_caught_up = true;
                break;
            };
            let bytes = size_of_event(&event);
            let Ok(_room) = self.app.budget.admit_answer(bytes) else {
                // Keeping the event meanwhile would keep its values alive, so step back before it.
                let before = Version::new(event.version.get() - 1);
                self.watcher = self.app.reader.watch(self.topic.clone(), before)?;
                return Ok(true);
            };
            chunk.reserve(bytes + 256);
            answer::sized(bytes, || {
                write_event(chunk, "change", Some(event.version), &describe(&event))
            });
        }
        Ok(false)
    }

    async fn wait(&mut self, needs_room: bool) {
        let Self { app, caller, scope, watcher, progress_at, .. } = self;
        let ready = async {
            match needs_room {
                true => app.budget.wait_for_room().await,
                false => tokio::select! {
                    () = poll_fn(|context| watcher.poll_ready(context)) => {}
                    () = sleep_until(*progress_at) => {}
                },
            }
        };
        tokio::select! {
            () = ready => {}
            _ = caller.interrupted((Level::Read, scope)) => {}
        }
    }
}

/// A start that is ahead of the store is from before a restore, and just as unusable.
fn gone(app: &App, error: ReadError) -> Refusal {
    match error {
        ReadError::Gone(_) => error.into(),
        _ => Refusal::history_gone(error, app.reader.stats().oldest_version),
    }
}

fn size_of_event(event: &Event) -> usize {
    let size = |(key, change): &(kv::Key, kv::Change)| match change {
        kv::Change::Put(entry) => key.as_bytes().len() + entry.value().len(),
        _ => key.as_bytes().len(),
    };
    event.changes.iter().map(size).sum()
}

fn describe(event: &Event) -> ChangeEvent {
    let describe = |(key, change): &(kv::Key, kv::Change)| {
        let (kind, entry) = match change {
            kv::Change::Put(entry) => (ChangeKind::Put, Some(entry)),
            kv::Change::Expire => (ChangeKind::Expire, None),
            _ => (ChangeKind::Delete, None),
        };
        Change {
            kind,
            key: key.to_string(),
            value: entry.map(|entry| Payload::new(entry.value())),
            expires_at: entry.and_then(kv::Entry::expires_at).map(answer::timestamp),
        }
    };
    ChangeEvent {
        version: event.version.get(),
        changes: event.changes.iter().map(describe).collect(),
    }
}

/// JSON escapes every line end, so no key or value can forge a field or an event.
fn write_event(chunk: &mut Vec<u8>, name: &str, id: Option<Version>, data: &impl Serialize) {
    let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
    write!(chunk, "event: {name}\n{id}data: ").expect("a vector takes any bytes");
    serde_json::to_writer(&mut *chunk, data).expect("the wire types are plain data");
    chunk.extend_from_slice(b"\n\n");
}
