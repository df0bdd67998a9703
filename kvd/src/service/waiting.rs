//! Reads that wait for a change (long polling).
//!
//! A waiter subscribes, then reads, then sleeps, so it misses no change. It holds nothing that it
//! read while it sleeps, and a shutdown or the loss of its grant ends the wait.

use std::future::poll_fn;
use std::time::Duration;

use kv::{Reader, Topic};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep_until};

use super::access::{Caller, Denied, Need};
use super::metrics::Counted;
use super::pacer::Pacer;
use super::shutdown::Shutdown;

pub(crate) struct Waiting<'a> {
    pub(super) reader: &'a Reader,
    pub(super) pacer: &'a Pacer,
    pub(super) shutdown: &'a Shutdown,
    pub(super) watchers: &'a Gauge,
}

impl Waiting<'_> {
    /// Calls `read` now and after each change of `topic`, until its result is `wanted`, `wait` is
    /// over or the server stops. Returns the last result.
    pub(crate) async fn read_until<T, E: From<Denied>>(
        self,
        (caller, need): (Caller, Need<'_>),
        topic: Topic,
        wait: Duration,
        read: impl Fn() -> Result<T, E>,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Result<T, E> {
        let mut changes = self.reader.subscribe(topic);
        let _counted = Counted::new(self.watchers);
        let deadline = Instant::now() + wait;
        loop {
            let found = read()?;
            if wanted(&found) {
                return Ok(found);
            }
            drop(found);
            let changed = async {
                poll_fn(|context| changes.poll_changed(context)).await;
                // The same write may have woken thousands.
                self.pacer.turn(0).await;
            };
            tokio::select! {
                biased;
                denied = caller.revoked(need) => return Err(denied.into()),
                () = self.shutdown.begun() => return read(),
                () = sleep_until(deadline) => return read(),
                () = changed => {}
            }
        }
    }
}
