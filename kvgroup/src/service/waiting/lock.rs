//! Waiting for a key to be absent, in order to create it: a fair lock.
//!
//! The line only says who tries next. The write's own check is what excludes other holders, so a
//! write that never stood in line can overtake it but cannot break the lock. The head keeps its
//! place until its write is answered, and goes on waiting there if it was overtaken.

use kv::{Key, Topic, Version};

use super::Waiting;
use super::line::Place;
use crate::service::metrics::Counted;

pub(crate) struct LockWaiter<'a> {
    waiting: Waiting<'a>,
    place: Place<'a, Key>,
    lease: Option<Version>,
    _counted: Counted<'a>,
}

impl<'a> Waiting<'a> {
    /// `lease` is the one that the key is to be stored under.
    pub(crate) fn for_lock(self, key: Key, lease: Option<Version>) -> LockWaiter<'a> {
        let place = self.waiters.locks.join(key, 1);
        let _counted = Counted::new(&self.metrics.lock_waiters);
        LockWaiter { waiting: self, place, lease, _counted }
    }
}

impl LockWaiter<'_> {
    pub(crate) fn has_turn(&self) -> bool {
        self.place.is_head() && self.waiting.reader.get(&self.place.name).is_none()
    }

    /// Resolves when it has its turn, or its lease has ended.
    pub(crate) async fn turn(&self) {
        let (waiting, reader) = (self.waiting, self.waiting.reader);
        let released = async {
            self.place.reach_head().await;
            let mut changes = reader.subscribe(Topic::Key(self.place.name.clone()));
            while !self.has_turn() {
                waiting.changed(&mut changes).await;
            }
        };
        let Some(lease) = self.lease else { return released.await };
        let lease_ended = async {
            let mut changes = reader.subscribe(Topic::Lease(lease));
            while reader.lease(lease).is_some() {
                waiting.changed(&mut changes).await;
            }
        };
        tokio::select! {
            () = released => {}
            () = lease_ended => {}
        }
    }
}
