//! The addresses of one store's servers, and which of them to try.
//!
//! Only the owner of a group has its port open. So a client keeps to the address that works, and
//! moves on to the next when that one cannot be reached or does not serve.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// A machine that is switched off refuses nothing, and must leave time for the others.
const CONNECT_TO_ONE_OF_SEVERAL: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Servers {
    /// Never empty.
    urls: Vec<String>,
    /// How often the client has moved on.
    turn: AtomicUsize,
}

impl Servers {
    pub(super) fn new(urls: Vec<String>) -> Self {
        Self { urls, turn: AtomicUsize::new(0) }
    }

    pub(super) fn count(&self) -> usize {
        self.urls.len()
    }

    /// The URL to try, and the turn to give to [`Self::move_on`] if it fails.
    pub(super) fn current(&self) -> (&str, usize) {
        let turn = self.turn.load(Relaxed);
        (&self.urls[turn % self.urls.len()], turn)
    }

    /// Threads that saw the same failure move on only once.
    pub(super) fn move_on(&self, turn: usize) {
        let _ = self.turn.compare_exchange(turn, turn.wrapping_add(1), Relaxed, Relaxed);
    }

    pub(super) fn connect_timeout(&self, timeout: Duration) -> Duration {
        if self.count() > 1 { timeout.min(CONNECT_TO_ONE_OF_SEVERAL) } else { timeout }
    }
}
