//! `Watch`: one stream that carries many watches.
//!
//! A message without events is a promise that its watch has been sent everything up to its revision,
//! and a client resumes from there. So such a *progress* message goes through the same queue as the
//! events, and never names a revision below one that has been sent.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use kv::wire::etcd::{
    Event, KeyValue, WatchCreateRequest, WatchRequest, WatchResponse, event_type, filter_type,
};
use kv::{Change, Key, ReadError, Topic, Version};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tonic::Status;

use super::call::{Call, header, revision, version};
use super::errors::STOPPED;
use super::listing::pair;
use super::range::interval;
use super::receive::Requests;
use super::send::Replies;
use crate::service::{Changes, Error, Watches};

/// Stands for no watch in a refusal, and for all of them in a progress message.
const NO_ID: i64 = -1;
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

pub(super) struct WatchStream {
    /// `None` once the client has sent its last request. Its watches go on.
    requests: Option<Requests>,
    watches: Watches<Wanted>,
    next_id: i64,
    outbox: VecDeque<WatchResponse>,
    progress: Option<Progress>,
    ticks: Interval,
    /// The oldest revision that could be watched at the last tick.
    floor: i64,
    is_stopping: bool,
}

/// A progress request that is being served. No watch may go past its target until the answer is out.
struct Progress {
    target: Version,
    /// The watches that had yet to reach it, and those that are ready to go past it.
    behind: Vec<i64>,
    held: Vec<i64>,
}

/// What a watch has asked for, and where its client would resume.
#[derive(Clone, Copy)]
struct Wanted {
    start: i64,
    puts: bool,
    deletes: bool,
    progress: bool,
    /// The newest revision that the client has been told of.
    heard: i64,
    has_heard_since_tick: bool,
}

impl Replies for WatchStream {
    type Reply = WatchResponse;

    async fn next(&mut self, call: &mut Call) -> Result<Option<WatchResponse>, Status> {
        loop {
            match self.outbox.pop_front() {
                Some(response) => return Ok(Some(response)),
                None if self.is_stopping => return Err(STOPPED.into()),
                None => match self.progress.take() {
                    Some(progress) => self.catch_up(call, progress).await?,
                    None => self.wait(call).await?,
                },
            }
        }
    }
}

impl WatchStream {
    pub(super) fn new(call: &Call, requests: Requests) -> Self {
        let mut ticks = interval_at(Instant::now() + PROGRESS_EVERY, PROGRESS_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            requests: Some(requests),
            watches: call.session.watches(),
            next_id: 0,
            outbox: VecDeque::new(),
            progress: None,
            ticks,
            floor: floor(call),
            is_stopping: false,
        }
    }

    /// Waits for the next thing to do, and does it.
    async fn wait(&mut self, call: &mut Call) -> Result<(), Status> {
        let service = call.session.service;
        let request = async {
            match &mut self.requests {
                Some(requests) => requests.next().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            id = self.watches.ready() => self.send_events(call, id, Version::MAX).await?,
            request = request => match request? {
                Some(request) => {
                    service.pacer.turn(0).await;
                    self.serve(call, request).await;
                }
                None => self.requests = None,
            },
            _ = self.ticks.tick() => self.tick(call),
            () = service.shutdown.begun() => {
                // The history may not outlast a restart, so each client should resume from the end.
                self.send_progress(call, |wanted, now| wanted.heard < now);
                self.is_stopping = true;
            }
        }
        Ok(())
    }

    async fn serve(&mut self, call: &Call, request: WatchRequest) {
        let now = call.session.version();
        if let Some(create) = request.create_request {
            self.create(call, create, now).await;
        } else if let Some(cancel) = request.cancel_request {
            if self.watches.remove(cancel.watch_id) {
                self.outbox
                    .push_back(WatchResponse { canceled: true, ..response(cancel.watch_id, now) });
            }
        } else if request.progress_request.is_some()
            && !self.watches.is_empty()
            // The answer would move the resume point of a watch of the future backwards.
            && self.watches.iter_mut().all(|(_, wanted, _)| wanted.start <= revision(now) + 1)
        {
            let behind = self.watches.iter_mut().filter(|(_, _, is_idle)| !is_idle);
            let behind = behind.map(|(id, ..)| id).collect();
            self.progress = Some(Progress { target: now, behind, held: Vec::new() });
        }
    }

    async fn create(&mut self, call: &Call, request: WatchCreateRequest, now: Version) {
        let refusal = |reason: &str| WatchResponse {
            created: true,
            canceled: true,
            cancel_reason: reason.to_owned(),
            ..response(NO_ID, now)
        };
        let Some(topic) = topic(&request) else {
            return self.outbox.push_back(refusal("mvcc: watcher range is empty"));
        };
        let id = match request.watch_id {
            0 => (self.next_id..).find(|id| !self.watches.contains(*id)).expect("an id is free"),
            id if id == NO_ID || self.watches.contains(id) => {
                return self
                    .outbox
                    .push_back(refusal("mvcc: duplicate watch ID provided on the WatchStream"));
            }
            id => id,
        };
        let start =
            if request.start_revision == 0 { revision(now) + 1 } else { request.start_revision };
        let wanted = Wanted {
            start,
            puts: !request.filters.contains(&filter_type::NOPUT),
            deletes: !request.filters.contains(&filter_type::NODELETE),
            progress: request.progress_notify,
            heard: start.saturating_sub(1),
            has_heard_since_tick: false,
        };
        let bounds_bytes = request.key.len() + request.range_end.len();
        let after = version(wanted.heard).min(now);
        let created = WatchResponse { created: true, ..response(id, now) };
        match self.watches.add(id, topic, after, request.prev_kv, bounds_bytes, wanted).await {
            Ok(()) if start >= call.api.compacted.get() => self.outbox.push_back(created),
            Ok(()) | Err(Error::Read(ReadError::Gone(_))) => {
                self.outbox.push_back(created);
                self.end_as_compacted(call, id, floor(call));
            }
            Err(error) => {
                // The Go client knows these reasons in the form in which Go prints a status.
                let status = Status::from(error);
                let reason =
                    format!("rpc error: code = {:?} desc = {}", status.code(), status.message());
                return self.outbox.push_back(refusal(&reason));
            }
        }
        if request.watch_id == 0 {
            self.next_id = id + 1;
        }
    }

    fn end_as_compacted(&mut self, call: &Call, id: i64, compact_revision: i64) {
        self.watches.remove(id);
        let ended = response(id, call.session.version());
        self.outbox.push_back(WatchResponse { canceled: true, compact_revision, ..ended });
    }

    /// Takes one step towards the answer to a progress request.
    async fn catch_up(&mut self, call: &mut Call, mut progress: Progress) -> Result<(), Status> {
        let Progress { target, behind, held } = &mut progress;
        while behind.pop_if(|id| !self.watches.is_before(*id, *target)).is_some() {}
        if behind.is_empty() {
            self.watches.iter_mut().for_each(|(_, wanted, _)| wanted.heard = revision(*target));
            self.outbox.push_back(response(NO_ID, *target));
            held.iter().for_each(|id| self.watches.ring(*id));
            return Ok(());
        }
        let id = self.watches.ready().await;
        match self.watches.is_before(id, *target) {
            true => self.send_events(call, id, *target).await?,
            false => held.push(id),
        }
        self.progress = Some(progress);
        Ok(())
    }

    async fn send_events(
        &mut self,
        call: &mut Call,
        id: i64,
        up_to: Version,
    ) -> Result<(), Status> {
        let (Changes { events, room, .. }, wanted) = match self.watches.take(id, up_to).await {
            Ok(Some(taken)) => taken,
            Ok(None) => return Ok(()),
            Err(Error::Read(ReadError::Gone(next))) => {
                // After a position that a takeover skipped, that lies above the floor.
                self.end_as_compacted(call, id, floor(call).max(revision(next) + 1));
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        };
        let filter = *wanted;
        let translate =
            move || Vec::from_iter(events.iter().flat_map(|event| translate(event, filter)));
        let events = call.session.service.pacer.offload(room.bytes as usize, translate).await;
        if let Some(last) = events.last().and_then(|event| event.kv.as_ref()) {
            (wanted.heard, wanted.has_heard_since_tick) = (last.mod_revision, true);
            self.outbox.push_back(WatchResponse { events, ..response(id, version(wanted.heard)) });
            call.room = Some(room);
        }
        Ok(())
    }

    /// Sends progress to the quiet watches that have asked for it. While the history's end is moving,
    /// it also does to those that could soon not resume, such as a client that waits long for a lock.
    fn tick(&mut self, call: &Call) {
        let floor = floor(call);
        let has_moved = std::mem::replace(&mut self.floor, floor) < floor;
        self.send_progress(call, |wanted, now| {
            let is_in_danger =
                has_moved && wanted.heard < now && wanted.heard <= floor + (now - floor) / 4;
            is_in_danger || (wanted.progress && !wanted.has_heard_since_tick)
        });
        self.watches.iter_mut().for_each(|(_, wanted, _)| wanted.has_heard_since_tick = false);
    }

    fn send_progress(&mut self, call: &Call, is_due: impl Fn(&Wanted, i64) -> bool) {
        // A watch that is idle after this has been read has nothing outstanding up to it.
        let now = call.session.version();
        for (id, wanted, is_idle) in self.watches.iter_mut() {
            if is_idle && wanted.heard <= revision(now) && is_due(wanted, revision(now)) {
                wanted.heard = revision(now);
                self.outbox.push_back(response(id, now));
            }
        }
    }
}

/// The oldest revision at which a watch can start.
fn floor(call: &Call) -> i64 {
    call.api.compacted.get().max(revision(call.session.service.stats().oldest_version) + 1)
}

fn response(watch_id: i64, version: Version) -> WatchResponse {
    WatchResponse { header: header(version), watch_id, ..WatchResponse::default() }
}

/// `None` if the request's interval is empty.
fn topic(request: &WatchCreateRequest) -> Option<Topic> {
    // Copies, or the watch would keep the whole request alive.
    let key = Bytes::copy_from_slice(if request.key.is_empty() { &[0] } else { &request.key });
    let interval = interval(&key, &Bytes::copy_from_slice(&request.range_end))
        .ok()
        .filter(|it| !it.is_empty())?;
    let key = interval.as_key().and_then(|key| Key::from_bytes(key).ok());
    Some(key.map_or(Topic::Interval(interval), Topic::Key))
}

fn translate(event: &kv::Event, wanted: Wanted) -> impl Iterator<Item = Event> {
    let mod_revision = revision(event.version);
    let changes = if mod_revision >= wanted.start { &event.changes[..] } else { &[] };
    changes.iter().enumerate().filter_map(move |(index, (key, change))| {
        let (kind, kv) = match change {
            Change::Put(entry) => wanted.puts.then(|| (event_type::PUT, pair(key, entry)))?,
            _ => wanted.deletes.then(|| {
                let key = Bytes::copy_from_slice(key.as_bytes());
                (event_type::DELETE, KeyValue { key, mod_revision, ..KeyValue::default() })
            })?,
        };
        // A put over a key that had expired, but was not swept, is a creation.
        let previous =
            event.previous.get(index).and_then(Option::as_ref).filter(|_| kv.version != 1);
        Some(Event { kind, kv: Some(kv), prev_kv: previous.map(|entry| pair(key, entry)) })
    })
}
