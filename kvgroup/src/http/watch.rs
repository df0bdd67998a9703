//! Changes as a stream of server-sent events.
//!
//! A watch has no buffer: it is a cursor into the store's history, which moves only when the
//! connection can take more. A slow client therefore costs no memory, and is told `gone` once the
//! history has moved past it. Each chunk waits for a turn, and then carries all the events that have
//! come meanwhile, so a crowd of watchers costs less for each event the further it falls behind.

use std::future::poll_fn;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream;
use kv::{Event, ReadError, Reader, Topic, Version, Watcher};
use tokio::time::{Instant, sleep_until};

use super::call::{Call, Context, Rule};
use super::endpoint::{Content, Endpoint, KEY, PREFIX, param};
use super::json::Document;
use super::refusal::Refusal;
use super::request::{ParamKind, parse_number};
use super::{answer, events};
use crate::service::{Caller, Counted, Level};
use kv::wire::{ProblemKind, Progress};

const PROGRESS_AFTER: Duration = Duration::from_secs(15);
/// A chunk takes no more events once it has this much.
const CHUNK_BYTES: usize = 16 << 10;
/// How many stretches of the history with no match a watcher may pass over in one turn.
const EMPTY_SCANS_PER_TURN: usize = 8;

pub(super) const WATCH: Endpoint = Endpoint {
    method: "GET",
    id: "watch",
    summary: "Follow changes as server-sent events",
    rule: Rule::Prefix,
    params: &[
        PREFIX,
        KEY,
        param("after", ParamKind::Number, "Start after this version, instead of now."),
    ],
    body: Content::None,
    answers: &[(200, Content::Events)],
    problems: &[410],
    handler: |call| Box::pin(watch(call)),
};

pub(super) async fn watch(call: Call) -> Result<Response, Refusal> {
    let Call { context, service, caller, query, request, .. } = call;
    let (topic, scope) = query.topic()?;
    let mut after = query.number("after")?;
    if let Some(id) = request.headers.get("last-event-id") {
        let id = parse_number(id.to_str().unwrap_or_default(), "Last-Event-ID");
        after = Some(id.map_err(|it| Refusal::new(ProblemKind::InvalidHeader, it.problem()))?);
    }

    let feed = Feed {
        watcher: service
            .reader
            .watch(topic.clone(), after)
            .map_err(|error| gone(&service.reader, error))?,
        context,
        caller,
        topic,
        scope: scope.to_owned(),
        progress_at: Instant::now(),
        has_caught_up: false,
        large_event: None,
        next: Next::Read,
        _counted: Counted::new(&service.metrics.watchers),
    };
    let chunks = stream::unfold(feed, |mut feed| async { Some((feed.next_chunk().await?, feed)) });
    let mut response = answer::typed("text/event-stream", answer::streamed(chunks));
    // Or nginx would hold events back until its buffer is full.
    let unbuffered = HeaderName::from_static("x-accel-buffering");
    response.headers_mut().insert(unbuffered, HeaderValue::from_static("no"));
    Ok(response)
}

struct Feed {
    context: &'static Context,
    caller: Caller,
    topic: Topic,
    /// What the caller must be allowed to read.
    scope: String,
    watcher: Watcher,
    progress_at: Instant,
    has_caught_up: bool,
    /// What is left of an event that goes out in pieces.
    large_event: Option<Document>,
    next: Next,
    _counted: Counted<'static>,
}

/// What a feed does once its last chunk has been taken.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Read,
    WaitForChanges,
    WaitForMemory,
    End,
}

impl Feed {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let service = self.context.service;
        loop {
            if let Some(event) = &mut self.large_event {
                match event.next_chunk().await {
                    Some(chunk) => return Some(chunk),
                    None => self.large_event = None,
                }
            }
            self.wait().await;
            service.pacer.turn(CHUNK_BYTES).await;
            let allowed = self.caller.require([(Level::Read, self.scope.as_str())]).is_ok();
            if self.next == Next::End || !allowed || service.shutdown.has_begun() {
                return None;
            }
            let mut chunk = Vec::new();
            self.next = self.fill(&mut chunk).await.unwrap_or_else(|error| {
                // With no id, or a client that reconnects would skip the gap.
                events::write(&mut chunk, "gone", None, gone(&service.reader, error).problem());
                Next::End
            });
            if !chunk.is_empty() || self.large_event.is_some() {
                self.progress_at = Instant::now() + PROGRESS_AFTER;
            }
            if !chunk.is_empty() {
                return Some(chunk.into());
            }
        }
    }

    /// Adds the events that are ready, up to the first large one.
    async fn fill(&mut self, chunk: &mut Vec<u8>) -> Result<Next, ReadError> {
        let mut empty_scans = 0;
        while chunk.len() < CHUNK_BYTES && empty_scans < EMPTY_SCANS_PER_TURN {
            // It needs no waker: a scan that is not done goes on in this turn or in the next.
            let scan = self.watcher.poll_event(&mut task::Context::from_waker(Waker::noop()));
            let Poll::Ready(event) = scan? else {
                empty_scans += 1;
                continue;
            };
            let Some(event) = event else {
                if !self.has_caught_up || (chunk.is_empty() && Instant::now() >= self.progress_at) {
                    let version = self.watcher.version();
                    events::write(
                        chunk,
                        "progress",
                        Some(version),
                        &Progress { version: version.get() },
                    );
                }
                self.has_caught_up = true;
                return Ok(Next::WaitForChanges);
            };
            if !self.context.events.write_if_small(chunk, &event) {
                // Boxed, or every watcher would carry the room for it.
                return Box::pin(self.start_large(event)).await;
            }
        }
        Ok(Next::Read)
    }

    async fn start_large(&mut self, event: Event) -> Result<Next, ReadError> {
        let (service, size) = (self.context.service, events::size(&event));
        let Ok(room) = service.budget.admit_answer(size.whole_bytes) else {
            // Keeping the event meanwhile would keep its values alive, so step back before it.
            let before = Version::new(event.version.get() - 1);
            self.watcher = service.reader.watch(self.topic.clone(), before)?;
            return Ok(Next::WaitForMemory);
        };
        let skeleton = move |values: &mut _| events::change(&event, values);
        self.large_event = Some(self.context.encoder().encode(room, size, skeleton).await);
        Ok(Next::Read)
    }

    async fn wait(&mut self) {
        let Self { context, caller, scope, watcher, progress_at, next, .. } = self;
        let ready = async {
            match next {
                Next::Read | Next::End => {}
                Next::WaitForMemory => context.service.budget.wait_for_room().await,
                Next::WaitForChanges => tokio::select! {
                    biased;
                    () = poll_fn(|context| watcher.poll_ready(context)) => {}
                    () = sleep_until(*progress_at) => {}
                },
            }
        };
        tokio::select! {
            biased;
            () = ready => {}
            _ = caller.revoked((Level::Read, scope)) => {}
            () = context.service.shutdown.begun() => {}
        }
    }
}

/// A start that is ahead of the store is from before a restore, and just as unusable.
fn gone(reader: &Reader, error: ReadError) -> Refusal {
    let oldest = match error {
        ReadError::Gone(oldest) => oldest,
        _ => reader.stats().oldest_version,
    };
    let detail = format!("{error}; list the keys again, and go on from that list's version");
    Refusal::history_gone(detail, oldest)
}
