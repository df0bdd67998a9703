//! Following changes.
//!
//! A watch has no buffer. It is a cursor into the store's history, which moves only when the protocol
//! asks for more. A slow client therefore costs no memory, and fails once the history has moved past
//! it. Each call waits for a turn, and then takes all the events that have come meanwhile, so a crowd
//! of watchers costs less for each event the further it falls behind.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use kv::wire::Outcome;
use kv::{Change, Event, Topic, Version, Watcher};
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
    state: State,
    _counted: Counted<'static>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Behind,
    CaughtUp,
    /// The next event is large, and the budget had no room for it.
    OutOfMemory,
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
        Ok(Watch { session: *self, topic, watcher, state: State::Behind, _counted })
    }
}

impl Watch {
    /// Waits for changes, but not past `deadline`. The first call does not wait. Dropping the future
    /// loses no event.
    ///
    /// It fails if the history has moved past the watch, the caller has lost its grant, or the server
    /// is stopping or no longer owns its archive. The watch is then over.
    pub(crate) async fn next(&mut self, deadline: Instant) -> Result<Changes, Error> {
        let session = self.session;
        let next = async {
            self.wait(deadline).await?;
            session.service.pacer.turn(FREE_ANSWER_BYTES).await;
            session.require(Level::Read, name_of(&self.topic))?;
            self.take()
        };
        session.while_owner(next).await?
    }

    async fn wait(&mut self, deadline: Instant) -> Result<(), Error> {
        let Self { session, topic, watcher, state, .. } = self;
        let ready = async {
            match state {
                State::Behind => {}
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
    fn take(&mut self) -> Result<Changes, Error> {
        let service = self.session.service;
        let (mut events, mut room) = (Vec::new(), service.budget.admit_answer(0)?);
        let (mut taken_bytes, mut empty_scans) = (0, 0);
        self.state = State::Behind;
        while self.state == State::Behind
            && taken_bytes < FREE_ANSWER_BYTES
            && empty_scans < EMPTY_SCANS_PER_TURN
        {
            // It needs no waker: a scan that is not done goes on in this turn or in the next.
            match self.watcher.poll_event(&mut Context::from_waker(Waker::noop())) {
                Poll::Pending => empty_scans += 1,
                // The next call fails in the same way, after the client has had these events.
                Poll::Ready(Err(_)) if !events.is_empty() => break,
                Poll::Ready(Err(error)) => return Err(error.into()),
                Poll::Ready(Ok(None)) => self.state = State::CaughtUp,
                Poll::Ready(Ok(Some(event))) => {
                    let bytes = size_bytes(&event);
                    if let Ok(charge) = service.budget.admit_answer(bytes) {
                        (room, taken_bytes) = (charge, taken_bytes + bytes);
                        events.push(event);
                    } else {
                        // Keeping the event would keep its values alive, so step back before it.
                        let before = Version::new(event.version.get() - 1);
                        self.watcher = service.reader.watch(self.topic.clone(), before)?;
                        self.state = State::OutOfMemory;
                    }
                }
            }
        }
        let caught_up_to = (self.state == State::CaughtUp).then(|| self.watcher.version());
        Ok(Changes { events, room, caught_up_to })
    }
}

fn size_bytes(event: &Event) -> usize {
    let lengths = event.changes.iter().map(|(key, change)| match change {
        Change::Put(entry) => key.as_bytes().len() + entry.value().len(),
        _ => key.as_bytes().len(),
    });
    answer_bytes(event.changes.len(), lengths.sum())
}
