//! Keeping one client's bulk work from delaying everyone else's requests.
//!
//! A network thread runs its tasks one after another, and a small machine has only one such
//! thread. So a quick GET waits for whatever is runnable before it, be that one task with
//! megabytes to encode or 5,000 watchers that a single write woke.
//!
//! Bulk work is therefore cut into pieces, and each piece first waits for a *turn*. One task grants
//! turns in order of arrival, a round's worth at a time, and lets the runtime poll the sockets
//! between rounds. Ordinary requests take no turn, so they wait for one round at most. Larger work
//! that cannot be cut, such as parsing a large body, runs in `block_in_place`, which moves the
//! thread's other tasks to another thread.
//!
//! Handshakes and closes have a line of their own, so a new client never waits behind the bulk work.
//!
//! Work is measured in bytes handled, which is rough but known in advance.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::{block_in_place, spawn_blocking, yield_now};

/// About a millisecond of work.
const ROUND_BYTES: usize = 256 << 10;
/// Work below this costs about as much as the system call that sends its result. It is also the
/// least that a turn counts as, so that many tiny jobs still fill a round.
const SMALL_BYTES: usize = 16 << 10;

pub(crate) struct Pacer {
    bulk: Lane,
    connections: Lane,
    /// One for each network thread, so that work in `block_in_place` cannot starve them of CPU.
    blocking_permits: Semaphore,
    /// Searches have their own, so that slow ones cannot take all of those.
    search_permits: Semaphore,
    /// The store scans its files for one reader at a time. The others wait here, and hold no thread.
    scan_permit: Semaphore,
}

/// What a search reads. A scan of the disk can take seconds, so no search of memory waits for one.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Memory,
    Disk,
}

/// The way to a task that grants turns.
struct Lane(mpsc::UnboundedSender<(usize, oneshot::Sender<()>)>);

/// A place in line. It resolves when the work may be done, and dropping it gives the place up.
#[must_use]
pub(crate) struct Turn(oneshot::Receiver<()>);

impl Lane {
    fn start() -> Self {
        let (line, mut waiting) = mpsc::unbounded_channel::<(usize, oneshot::Sender<()>)>();
        tokio::spawn(async move {
            let mut granted_bytes = 0;
            while let Some((bytes, grant)) = waiting.recv().await {
                let _ = grant.send(());
                granted_bytes += bytes.max(SMALL_BYTES);
                if granted_bytes >= ROUND_BYTES {
                    granted_bytes = 0;
                    // Tokio resumes this after the runnable tasks, and after polling the sockets.
                    yield_now().await;
                }
            }
        });
        Self(line)
    }

    fn join(&self, bytes: usize) -> Turn {
        let (grant, granted) = oneshot::channel();
        let _ = self.0.send((bytes, grant));
        Turn(granted)
    }
}

impl Pacer {
    pub(crate) fn start() -> Self {
        let permits = || Semaphore::new(Handle::current().metrics().num_workers());
        let (bulk, connections) = (Lane::start(), Lane::start());
        Self {
            bulk,
            connections,
            blocking_permits: permits(),
            search_permits: permits(),
            scan_permit: Semaphore::new(1),
        }
    }

    /// Joins the line, for work on about this many bytes.
    pub(crate) fn turn(&self, bytes: usize) -> Turn {
        self.bulk.join(bytes)
    }

    /// The same, for the work of opening or closing a connection.
    pub(crate) fn connection_turn(&self, bytes: usize) -> Turn {
        self.connections.join(bytes)
    }

    /// Runs `work` on this many bytes, which cannot be cut: at once if it is small, after a turn if
    /// it fits in a round, and otherwise in `block_in_place`.
    pub(crate) async fn run<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> T {
        if bytes >= ROUND_BYTES {
            let _permit = self.blocking_permits.acquire().await;
            return block_in_place(work);
        }
        if bytes > SMALL_BYTES {
            self.turn(bytes).await;
        }
        work()
    }

    /// Runs `work` on this many bytes: at once, or if that would take longer than a round, on another
    /// thread. Unlike [`Pacer::run`], it lets the other requests of its connection go on.
    pub(crate) async fn offload<T: Send + 'static>(
        &'static self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        match bytes {
            ..ROUND_BYTES => work(),
            _ => Box::pin(off_thread(&self.blocking_permits, work)).await,
        }
    }

    /// Runs a read whose length is not known in advance, such as one of the past, on another thread.
    /// The other requests of its connection go on meanwhile.
    pub(super) async fn search<T: Send + 'static>(
        &'static self,
        source: Source,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        match source {
            Source::Memory => off_thread(&self.search_permits, read).await,
            Source::Disk => off_thread(&self.scan_permit, read).await,
        }
    }
}

/// The permit is held until `work` ends, also if the future is dropped.
async fn off_thread<T: Send + 'static>(
    permits: &'static Semaphore,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    let permit = permits.acquire().await;
    match spawn_blocking(move || (work(), permit).0).await {
        Ok(done) => done,
        // A panic aborts the process, so the runtime is shutting down, and will drop this too.
        Err(_) => std::future::pending().await,
    }
}

impl Future for Turn {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        Pin::new(&mut self.0).poll(context).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[tokio::test]
    async fn a_crowd_goes_a_round_at_a_time_and_all_of_it_is_served() {
        let (pacer, served) = (Pacer::start(), Arc::new(AtomicUsize::new(0)));
        for _ in 0..1000 {
            let (turn, served) = (pacer.turn(0), served.clone());
            tokio::spawn(async move {
                turn.await;
                served.fetch_add(1, Relaxed);
            });
        }
        let mut seen = 0;
        while seen < 1000 {
            yield_now().await;
            let before = std::mem::replace(&mut seen, served.load(Relaxed));
            assert!(seen - before <= 2 * ROUND_BYTES / SMALL_BYTES, "{before} to {seen}");
        }
    }

    #[tokio::test]
    async fn a_search_of_memory_does_not_wait_for_scans_of_the_disk() {
        let pacer = &*Box::leak(Box::new(Pacer::start()));
        let (finish, finished) = std::sync::mpsc::channel::<()>();
        let mut scan = Box::pin(pacer.search(Source::Disk, move || finished.recv()));
        assert!(futures_util::FutureExt::now_or_never(&mut scan).is_none());
        pacer.search(Source::Memory, || drop(finish)).await;
        scan.await.unwrap_err();
    }

    #[tokio::test]
    async fn a_connection_does_not_wait_behind_bulk_work() {
        let pacer = Pacer::start();
        let mut bulk = Vec::from_iter((0..1000).map(|_| pacer.turn(0)));
        pacer.connection_turn(0).await;
        let granted = bulk.iter_mut().filter_map(|turn| turn.0.try_recv().ok()).count();
        assert!(granted <= 2 * ROUND_BYTES / SMALL_BYTES, "{granted}");
    }
}
