//! Scanning for the watchers that have fallen behind the history in memory.
//!
//! They queue up, and one scan serves all that are waiting: it starts where the earliest of them stands,
//! and gathers the changes that any of them wants. So a crowd that resumes at once costs about as much as
//! one watcher.

use std::mem;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::thread;

use parking_lot::Mutex;

use super::{Changes, keep};
use crate::interval::Union;
use crate::shared::Shared;
use crate::{Interval, ReadError, Version};

/// The changes are shared, and may be freed before a slow watcher has read them. It then asks again.
type Answer = Result<Weak<Changes>, ReadError>;

/// A watcher's request for the next changes of its keys.
#[derive(Debug)]
pub(crate) struct Request {
    interval: Interval,
    after: Version,
    with_old: bool,
    reply: Mutex<(Option<Answer>, Option<Waker>)>,
}

#[derive(Default)]
pub(super) struct Waiting {
    /// Weak, so that a watcher's request goes away with the watcher.
    requests: Vec<Weak<Request>>,
    has_thread: bool,
}

impl Request {
    /// Takes a place in the queue. [`Shared::serve_watchers`] then answers it.
    pub(crate) fn new(
        shared: &Shared,
        interval: Interval,
        after: Version,
        with_old: bool,
    ) -> Arc<Self> {
        let request = Arc::new(Self { interval, after, with_old, reply: Mutex::default() });
        shared.past.waiting.lock().requests.push(Arc::downgrade(&request));
        request
    }

    /// Returns the answer if there is one yet. If not, `waker` is woken when it comes.
    pub(crate) fn poll(&self, waker: &Waker) -> Option<Answer> {
        let mut reply = self.reply.lock();
        reply.1 = reply.0.is_none().then(|| waker.clone());
        reply.0.clone()
    }

    fn answer(&self, answer: Answer) {
        let (_, waker) = mem::replace(&mut *self.reply.lock(), (Some(answer), None));
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Shared {
    /// Has a thread serve the queue until it is empty, unless one does already.
    pub(crate) fn serve_watchers_later(self: &Arc<Self>) {
        if mem::replace(&mut self.past.waiting.lock().has_thread, true) {
            return;
        }
        let serve = |shared: &Self| loop {
            shared.serve_watchers();
            let mut waiting = shared.past.waiting.lock();
            if waiting.requests.is_empty() {
                return waiting.has_thread = false;
            }
        };
        let shared = self.clone();
        if thread::Builder::new().name("catch-up".to_owned()).spawn(move || serve(&shared)).is_err()
        {
            serve(self);
        }
    }

    /// Makes one scan, and answers the requests that it serves. The earliest is always among them.
    pub(crate) fn serve_watchers(&self) {
        let mut requests = Vec::new();
        let mut after = Version::default();
        let found = self.scan(|| {
            // Take the requests inside the scan, to include those that came while it waited to start.
            let waiting = mem::take(&mut self.past.waiting.lock().requests);
            requests.extend(waiting.iter().filter_map(Weak::upgrade));
            let Some(earliest) = requests.iter().map(|it| it.after).min() else { return Ok(None) };
            after = earliest;
            let keys = Union::of(requests.iter().map(|it| it.interval.clone()));
            self.changes_after(&keys, after, requests.iter().any(|it| it.with_old)).map(Some)
        });
        let Some(found) = found.transpose() else { return };
        let found = found.map(Arc::new);
        found.iter().for_each(|changes| keep(&mut self.past.windows.lock().of_changes, changes));
        self.past.windows.lock().idle_ticks = 0;
        for request in requests {
            match &found {
                Ok(changes) if request.after < changes.last => {
                    request.answer(Ok(Arc::downgrade(changes)))
                }
                Err(error) if request.after == after => request.answer(Err(*error)),
                _ => self.past.waiting.lock().requests.push(Arc::downgrade(&request)),
            }
        }
    }
}
