//! Following changes.
//!
//! A watch has no buffer. It is a cursor into the store's history, which moves only when the protocol
//! asks for more. A slow client therefore costs no memory, and fails once the history has moved past
//! it. Each call waits for a turn, and then takes all the events that have come meanwhile, so a crowd
//! of watchers costs less for each event the further it falls behind.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use kv::wire::Outcome;
use kv::{Change, Event, Topic, Version, Watcher};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::read::name_of;
use super::waiting::Interrupted;
use super::{Charge, Counted, Error, FREE_ANSWER_BYTES, Level, Session, answer_bytes};

/// How many stretches of the history with no match a watch may pass over in one turn.
const EMPTY_SCANS_PER_TURN: usize = 8;

pub(crate) struct Watch {
    session: Session,
    topic: Topic,
    watcher: Watcher,
    with_previous: bool,
    state: State,
    resume: Arc<Resume>,
    _counted: Counted<'static>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Behind,
    /// It stopped in the middle of a scan, which may be waiting for the disk.
    Scanning,
    CaughtUp,
    /// The next event is large, and the budget had no room for it.
    OutOfMemory,
}

/// Tells a watch that its scan can go on.
#[derive(Default)]
struct Resume(Notify);

impl Wake for Resume {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// What a watch has found in one turn.
pub(crate) struct Changes {
    /// In order, and perhaps none. Only the last can be larger than [`FREE_ANSWER_BYTES`].
    pub(crate) events: Vec<Event>,
    /// The budget's room for the last event, if that is large.
    pub(crate) room: Charge,
    /// If the watch has caught up: the version up to which it has given every event.
    pub(crate) caught_up_to: Option<Version>,
}

impl Session {
    /// Follows the changes of `topic` after the version `after`, or from now on.
    pub(crate) async fn watch(&self, topic: Topic, after: Option<Version>) -> Result<Watch, Error> {
        self.require(Level::Read, name_of(&topic))?;
        let watcher = self.service.reader.watch(topic.clone(), after)?;
        let _counted = Counted::new(&self.service.metrics.watchers);
        Ok(Watch {
            session: *self,
            topic,
            watcher,
            with_previous: false,
            state: State::Behind,
            resume: Arc::default(),
            _counted,
        })
    }
}

impl Watch {
    /// Makes its events carry what each key had before.
    pub(super) fn with_previous(self) -> Self {
        Self { watcher: self.watcher.with_previous(), with_previous: true, ..self }
    }

    /// It has given every event up to this version.
    pub(super) fn version(&self) -> Version {
        self.watcher.version()
    }

    /// Whether it has given every event so far. If so, the next change wakes `waker`.
    pub(super) fn is_idle(&mut self, waker: &Waker) -> bool {
        self.watcher.poll_ready(&mut Context::from_waker(waker)).is_pending()
    }

    /// Waits for changes, but not past `deadline`. The first call does not wait. Dropping the future
    /// loses no event.
    ///
    /// It fails if the history has moved past the watch, the caller has lost its grant, or the server
    /// is stopping or no longer owns its archive. The watch is then over.
    pub(crate) async fn next(&mut self, deadline: Instant) -> Result<Changes, Error> {
        let session = self.session;
        let next = async {
            self.wait(deadline).await?;
            self.take_in_turn(Version::MAX, &self.resume.clone().into()).await
        };
        session.while_owner(next).await?
    }

    /// The same without waiting for a change or for the disk, and with no event past `up_to`. It wakes
    /// `waker` when it may have more.
    pub(super) async fn next_up_to(
        &mut self,
        up_to: Version,
        waker: &Waker,
    ) -> Result<Changes, Error> {
        if self.state == State::OutOfMemory {
            self.session.service.budget.wait_for_room().await;
        }
        let changes = self.take_in_turn(up_to, waker).await?;
        if self.state != State::Scanning && !self.is_idle(waker) {
            waker.wake_by_ref();
        }
        Ok(changes)
    }

    async fn take_in_turn(&mut self, up_to: Version, waker: &Waker) -> Result<Changes, Error> {
        // If this future is dropped, the next must not wait for a wake that has come already.
        self.state = State::Behind;
        self.session.service.pacer.turn(FREE_ANSWER_BYTES).await;
        self.session.require(Level::Read, name_of(&self.topic))?;
        self.take(up_to, waker)
    }

    async fn wait(&mut self, deadline: Instant) -> Result<(), Error> {
        let Self { session, topic, watcher, state, resume, .. } = self;
        let ready = async {
            match state {
                State::Behind => {}
                State::Scanning => resume.0.notified().await,
                State::CaughtUp => poll_fn(|context| watcher.poll_ready(context)).await,
                State::OutOfMemory => session.service.budget.wait_for_room().await,
            }
        };
        match session.until((Level::Read, name_of(topic)), deadline, ready).await {
            Ok(()) | Err(Interrupted::TimeUp) => Ok(()),
            Err(Interrupted::Denied(denied)) => Err(denied.into()),
            Err(Interrupted::Stopping) => Err(Error::Stopping(Outcome::NotApplied)),
        }
    }

    /// Takes the events that are ready, until they add up to the size of a free answer.
    fn take(&mut self, up_to: Version, waker: &Waker) -> Result<Changes, Error> {
        let service = self.session.service;
        let (mut events, mut room) = (Vec::new(), service.budget.admit_answer(0)?);
        let (mut taken_bytes, mut empty_scans) = (0, 0);
        while self.state == State::Behind && taken_bytes < FREE_ANSWER_BYTES {
            match self.watcher.poll_event(&mut Context::from_waker(waker)) {
                Poll::Pending if empty_scans == EMPTY_SCANS_PER_TURN => {
                    self.state = State::Scanning
                }
                Poll::Pending => empty_scans += 1,
                // The next call fails in the same way, after the client has had these events.
                Poll::Ready(Err(_)) if !events.is_empty() => break,
                Poll::Ready(Err(error)) => return Err(error.into()),
                Poll::Ready(Ok(None)) => self.state = State::CaughtUp,
                Poll::Ready(Ok(Some(event))) if event.version > up_to => {
                    self.step_back_before(&event)?;
                    break;
                }
                Poll::Ready(Ok(Some(event))) => {
                    let bytes = size_bytes(&event);
                    if let Ok(charge) = service.budget.admit_answer(bytes) {
                        (room, taken_bytes) = (charge, taken_bytes + bytes);
                        events.push(event);
                    } else {
                        self.step_back_before(&event)?;
                        self.state = State::OutOfMemory;
                    }
                }
            }
        }
        let caught_up_to = (self.state == State::CaughtUp).then(|| self.watcher.version());
        Ok(Changes { events, room, caught_up_to })
    }

    /// Keeping an event for later would keep its values alive.
    fn step_back_before(&mut self, event: &Event) -> Result<(), Error> {
        let before = Version::new(event.version.get() - 1);
        let watcher = self.session.service.reader.watch(self.topic.clone(), before)?;
        self.watcher = if self.with_previous { watcher.with_previous() } else { watcher };
        Ok(())
    }
}

fn size_bytes(event: &Event) -> usize {
    let lengths = event.changes.iter().map(|(key, change)| match change {
        Change::Put(entry) => key.as_bytes().len() + entry.value().len(),
        _ => key.as_bytes().len(),
    });
    let previous = event.previous.iter().flatten().map(|entry| entry.value().len());
    answer_bytes(event.changes.len() + event.previous.len(), lengths.chain(previous).sum())
}
