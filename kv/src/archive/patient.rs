//! Riding out a short outage, for work that would otherwise have to start over.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::bucket::{Bucket, Pending};
use super::clock::{Backoff, Clock};
use super::error::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_BACKOFF: Duration = Duration::from_secs(2);

/// Tries something for a minute, and says when it begins to wait.
#[derive(Clone)]
pub(super) struct Patience {
    pub(super) clock: Arc<dyn Clock>,
    pub(super) on_wait: fn(&Error),
}

impl Patience {
    pub(super) fn insist<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let (mut backoff, mut failing_since) = (Backoff::up_to(MAX_BACKOFF), None);
        loop {
            let error = match attempt() {
                Err(error @ Error::Storage(_)) => error,
                result => return result,
            };
            let now = self.clock.now().steady;
            match failing_since {
                Some(since) if now >= since + PATIENCE => return Err(error),
                Some(_) => {}
                None => (self.on_wait)(&error),
            }
            failing_since.get_or_insert(now);
            self.clock.sleep(backoff.next());
        }
    }
}

/// A bucket whose reads are sent again with [`Patience`].
pub(super) struct Patient(pub(super) Arc<dyn Bucket>, pub(super) Patience);

impl Bucket for Patient {
    fn url(&self) -> &str {
        self.0.url()
    }

    fn get(&self, name: &str, range: Range<u64>) -> Pending<Option<Bytes>> {
        let (bucket, patience, name) = (self.0.clone(), self.1.clone(), name.to_owned());
        let send = move || bucket.get(&name, range.clone());
        let mut first = Some(send());
        Box::new(move || patience.insist(|| first.take().unwrap_or_else(&send)()))
    }

    fn create(&self, name: &str, chunks: Vec<Bytes>) -> Pending<bool> {
        self.0.create(name, chunks)
    }

    fn put(&self, name: &str, chunks: Vec<Bytes>) -> Pending<()> {
        self.0.put(name, chunks)
    }

    fn delete(&self, name: &str) -> Pending<()> {
        self.0.delete(name)
    }

    fn list(&self, folder: &str, between: Range<String>) -> Result<Vec<String>> {
        self.1.insist(|| self.0.list(folder, between.clone()))
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        self.1.insist(|| self.0.folders(folder))
    }
}
