//! Sharing out `--max-connections` among connections and their HTTP/2 streams.
//!
//! The last connections below the limit are a reserve. Each serves one request that does not wait,
//! and closes. So however many clients wait for a lock, its holder can still renew and release it.
//!
//! A few connections past the limit are kept just long enough to be told 503, since a client can do
//! more with that than with a reset.
//!
//! A stream takes memory too, so it counts as a part of a connection. An HTTP/2 connection comes with
//! room for one stream, and with a small reserve of its own.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A connection takes this many slots, and a stream one.
const SLOTS_PER_CONNECTION: u32 = 4;
/// The reserve is an eighth of the connections, up to this many.
const MAX_RESERVED_CONNECTIONS: usize = 256;
const MAX_REFUSING_CONNECTIONS: usize = 32;
const RESERVED_STREAMS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Admission {
    Serve,
    /// It is in the reserve, and gets one answer that needs no wait.
    ServeOnce,
    /// It is past the limit, and gets one answer that says so.
    Refuse,
}

/// Pools of slots, in the order in which they are tried. Each gives its own kind of admission.
pub(super) struct Slots {
    pools: Vec<(Admission, Arc<Semaphore>)>,
    taken_at_once: u32,
}

impl Slots {
    pub(super) fn for_connections(max_connections: usize) -> Self {
        let reserved = (max_connections / 8).min(MAX_RESERVED_CONNECTIONS);
        let pools = [
            (Admission::Serve, max_connections - reserved),
            (Admission::ServeOnce, reserved),
            (Admission::Refuse, MAX_REFUSING_CONNECTIONS),
        ];
        let pools = pools.map(|(kind, count)| pool(kind, count * SLOTS_PER_CONNECTION as usize));
        Self { pools: pools.into(), taken_at_once: SLOTS_PER_CONNECTION }
    }

    /// The slots for the streams of a connection that was admitted in this way.
    pub(super) fn for_streams(&self, admission: Admission) -> Self {
        let mut pools = vec![pool(admission, 1)];
        if admission == Admission::Serve {
            pools.push(self.pools[0].clone());
        }
        if admission != Admission::Refuse {
            pools.push(pool(Admission::ServeOnce, RESERVED_STREAMS));
        }
        Self { pools, taken_at_once: 1 }
    }

    pub(super) fn take(&self) -> Option<(Admission, OwnedSemaphorePermit)> {
        self.pools.iter().find_map(|(admission, free)| {
            Some((*admission, free.clone().try_acquire_many_owned(self.taken_at_once).ok()?))
        })
    }
}

fn pool(admission: Admission, slots: usize) -> (Admission, Arc<Semaphore>) {
    (admission, Arc::new(Semaphore::new(slots)))
}
