//! How the committer wakes the housekeeper's thread, hands it memory to free, and ends it.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::state::Bulk;

#[derive(Default)]
pub(crate) struct Mailbox {
    /// Whether a thread is in [`Housekeeper::run`](crate::Housekeeper::run).
    pub(crate) thread_running: AtomicBool,
    closed: AtomicBool,
    inbox: Mutex<Inbox>,
    wakeup: Condvar,
}

#[derive(Default)]
struct Inbox {
    work_pending: bool,
    to_free: Vec<Bulk>,
}

impl Mailbox {
    pub(crate) fn wake(&self) {
        self.inbox.lock().work_pending = true;
        self.wakeup.notify_all();
    }

    /// Has `bulk` freed on the housekeeper's thread, or here if there is none.
    pub(crate) fn free_later(&self, bulk: &mut Vec<Bulk>) {
        if !bulk.is_empty() && self.thread_running.load(Relaxed) {
            self.inbox.lock().to_free.append(bulk);
            self.wake();
        }
        bulk.clear();
    }

    pub(crate) fn free_now(&self) {
        // In two steps, so that the lock is not held meanwhile.
        let to_free = mem::take(&mut self.inbox.lock().to_free);
        drop(to_free);
    }

    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        self.wake();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Sleeps until there is work, the store closes or the time is up.
    pub(crate) fn wait_for_work(&self, timeout: Duration) {
        let mut inbox = self.inbox.lock();
        let is_idle = |inbox: &mut Inbox| !inbox.work_pending && !self.is_closed();
        self.wakeup.wait_while_for(&mut inbox, is_idle, timeout);
        inbox.work_pending = false;
    }

    /// Sleeps until the store closes or the time is up.
    pub(crate) fn sleep(&self, time: Duration) {
        self.wakeup.wait_while_for(&mut self.inbox.lock(), |_| !self.is_closed(), time);
    }
}
