//! Removing expired keys, through the same queue as every other write.
//!
//! Reads already treat such a key as absent. The sweep frees its memory and tells its watchers.
//! After large deletes, sweeps also keep the store defragmenting its memory while no client writes.

use std::future::poll_fn;
use std::time::Duration;

use kv::{Reader, Topic};
use tokio::time::{sleep, timeout};

use super::queue::Queue;

/// Timers do not follow a step of the wall clock, so the clock is looked at this often.
const MAX_SLEEP: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Has at most one sweep in the queue, so that other writes flow however many keys expire.
pub(crate) async fn sweep_forever(reader: &Reader, queue: &Queue) {
    let mut sooner = reader.subscribe(Topic::Expiry);
    loop {
        let woken = poll_fn(|context| sooner.poll_changed(context));
        let due_in =
            if reader.is_fragmented() { Some(Duration::ZERO) } else { reader.next_expiry() };
        match due_in {
            Some(Duration::ZERO) => {
                if queue.submit_sweep().await.is_none() {
                    sleep(RETRY_AFTER).await;
                }
            }
            wait => drop(timeout(wait.unwrap_or(MAX_SLEEP).min(MAX_SLEEP), woken).await),
        }
    }
}
