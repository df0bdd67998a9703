//! Group commit: every write that is waiting shares one sync.
//!
//! A sync takes about as long for a thousand writes as for one. There is no timer: a batch is whatever
//! arrived during the last sync. So batches grow with the load and with the slowness of the disk, and
//! a write that arrives alone is stored at once.

use std::sync::mpsc::Receiver;

use kvd::{Engine, Job};

use crate::batch::Batch;
use crate::gather::Gather;

/// Commits until the server closes the queue.
pub(crate) fn run(queue: &Receiver<Job>, engine: &mut Engine, max_writes: usize, gathers: bool) {
    let mut batch = Batch::new(max_writes);
    let mut gather = gathers.then(Gather::default);
    while let Ok(first) = queue.recv() {
        batch.push(first);
        batch.fill(queue);
        if let Some(gather) = &mut gather {
            gather.await_returning_writers(&mut batch, queue);
        }
        let answered = batch.len();
        let synced = engine.commit(batch.drain());
        if let Some(gather) = &mut gather {
            gather.note_commit(answered, synced);
        }
    }
}
