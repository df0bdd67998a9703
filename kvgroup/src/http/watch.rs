//! Changes as a stream of server-sent events.
//!
//! Each chunk is what the session's [`Watch`] has found in one turn, and is made only once the
//! connection can take it.

use std::time::Duration;

use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream;
use kv::ReadError;
use tokio::time::Instant;

use super::call::{Call, Context, Rule};
use super::endpoint::{Content, Endpoint, KEY, KEY_BASE64, PREFIX, param};
use super::json::Document;
use super::refusal::Refusal;
use super::request::{ParamKind, parse_number};
use super::{answer, events};
use crate::service::{Changes, Error, FREE_ANSWER_BYTES, Service, Watch};
use kv::wire::{ProblemKind, Progress};

const PROGRESS_AFTER: Duration = Duration::from_secs(15);

pub(super) const WATCH: Endpoint = Endpoint {
    method: "GET",
    id: "watch",
    summary: "Follow changes as server-sent events",
    rule: Rule::Prefix,
    params: &[
        PREFIX,
        KEY,
        KEY_BASE64,
        param("after", ParamKind::Number, "Start after this version, instead of now."),
    ],
    body: Content::None,
    answers: &[(200, Content::Events)],
    problems: &[410],
    handler: |call| Box::pin(watch(call)),
};

pub(super) async fn watch(call: Call) -> Result<Response, Refusal> {
    let Call { context, session, query, request, .. } = call;
    let topic = query.topic()?;
    let mut after = query.number("after")?;
    if let Some(id) = request.headers.get("last-event-id") {
        let id = parse_number(id.to_str().unwrap_or_default(), "Last-Event-ID");
        after = Some(id.map_err(|it| Refusal::new(ProblemKind::InvalidHeader, it.problem()))?);
    }

    let watch = session.watch(topic, after).await.map_err(|error| match error {
        Error::Read(error) => gone(context.service, error),
        _ => error.into(),
    })?;
    let feed = Feed { context, watch: Some(watch), progress_at: None, large_event: None };
    let chunks = stream::unfold(feed, |mut feed| async { Some((feed.next_chunk().await?, feed)) });
    let mut response = answer::typed("text/event-stream", answer::streamed(chunks));
    // Or nginx would hold events back until its buffer is full.
    let unbuffered = HeaderName::from_static("x-accel-buffering");
    response.headers_mut().insert(unbuffered, HeaderValue::from_static("no"));
    Ok(response)
}

struct Feed {
    context: &'static Context,
    /// `None` once it has failed.
    watch: Option<Watch>,
    /// When a quiet watch sends its next `progress`. It is `None` until it has first caught up.
    progress_at: Option<Instant>,
    /// What is left of an event that goes out in pieces.
    large_event: Option<Document>,
}

impl Feed {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let mut chunk = Vec::new();
        while chunk.is_empty() {
            if let Some(event) = &mut self.large_event {
                match event.next_chunk().await {
                    Some(piece) => return Some(piece),
                    None => self.large_event = None,
                }
            }
            // A watch that waits for memory sends no progress, so this deadline may have passed.
            let now = Instant::now();
            let deadline = self.progress_at.filter(|at| *at > now).unwrap_or(now + PROGRESS_AFTER);
            match self.watch.as_mut()?.next(deadline).await {
                Ok(changes) => self.write(changes, &mut chunk).await,
                Err(Error::Read(error)) => {
                    // With no id, or a client that reconnects would skip the gap.
                    let gone = gone(self.context.service, error);
                    events::write(&mut chunk, "gone", None, gone.problem());
                    self.watch = None;
                }
                Err(_) => return None,
            }
        }
        Some(chunk.into())
    }

    async fn write(&mut self, changes: Changes, chunk: &mut Vec<u8>) {
        let (Changes { mut events, room, caught_up_to }, now) = (changes, Instant::now());
        if let Some(progress_at) = self.progress_at.as_mut().filter(|_| !events.is_empty()) {
            *progress_at = now + PROGRESS_AFTER;
        }
        let large = events.pop_if(|last| events::size(last).whole_bytes > FREE_ANSWER_BYTES);
        events.into_iter().for_each(|event| self.context.events.write(chunk, &event));
        if let Some(event) = large {
            let size = events::size(&event);
            let skeleton = move |values: &mut _| events::change(&event, values);
            // Boxed, or every watcher would carry the room for it.
            self.large_event =
                Some(Box::pin(self.context.encoder().encode(room, size, skeleton)).await);
        } else if let Some(version) = caught_up_to
            && self.progress_at.is_none_or(|at| at <= now)
        {
            events::write(chunk, "progress", Some(version), &Progress { version: version.get() });
            self.progress_at = Some(now + PROGRESS_AFTER);
        }
    }
}

/// A start that is ahead of the store is from before a restore, and just as unusable.
fn gone(service: &Service, error: ReadError) -> Refusal {
    let oldest = service.stats().oldest_version;
    let (cause, next) = match error {
        ReadError::Gone(next) if next > oldest => {
            (format!("the history has a gap before version {next}, as a takeover leaves"), next)
        }
        ReadError::Gone(next) => (error.to_string(), next),
        _ => (error.to_string(), oldest),
    };
    let detail = format!("{cause}; list the keys again, and go on from that list's version");
    Refusal::history_gone(detail, next)
}
