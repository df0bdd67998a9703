//! Group commit: every write that is waiting shares one sync.
//!
//! A sync takes about as long for a thousand writes as for one. There is no timer: a batch is what
//! arrived during the last sync, and while the network stayed busy after it. So batches grow with
//! the load and with the slowness of the disk, and a write that arrives alone is stored at once.

use std::sync::mpsc::Receiver;

use super::{Engine, Job};

/// A batch takes no more writes once their bodies add up to this, so that none waits long behind
/// the others in it.
const MAX_BATCH_BYTES: u64 = 16 << 20;

/// Commits until the server closes the queue.
pub(crate) fn run(queue: &Receiver<Job>, engine: &mut Engine, max_writes: usize) {
    loop {
        engine.wait_for_batch();
        let Ok(first) = queue.recv() else { return };
        let mut bytes = first.size_bytes;
        let rest = (1..max_writes).map_while(|_| {
            let job = (bytes < MAX_BATCH_BYTES).then(|| queue.try_recv().ok())??;
            bytes += job.size_bytes;
            Some(job)
        });
        engine.commit([first].into_iter().chain(rest));
    }
}
