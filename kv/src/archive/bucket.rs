//! The little that the archive asks of object storage.
//!
//! It assumes three things, which S3 documents and a local file system gives:
//! 1. An object appears whole or not at all, and is durable once its upload is answered.
//! 2. Of several creates of one name, at most one succeeds.
//! 3. A read or a list shows every upload that was answered before it was sent.
//!
//! A request starts when it is made, and its caller waits for it later. That is all the concurrency
//! that the archive needs, so the rest of it is plain blocking code.

use std::collections::VecDeque;
use std::iter;
use std::ops::Range;

use bytes::Bytes;

use super::error::{Error, Result};

/// How many small requests run at once, and how many that carry megabytes.
pub(super) const SMALL_REQUESTS: usize = 32;
pub(super) const LARGE_REQUESTS: usize = 4;

/// An object that every archive has from its first start on.
pub(super) const PROBE: &str = "probe";
/// An object which says that an archive is meant to be empty. Its first owner deletes it.
pub(super) const NEW: &str = "new";

/// A request under way. Calling it waits for the answer. After an error, or if it is dropped, a
/// write may still take effect.
pub(super) type Pending<T> = Box<dyn FnOnce() -> Result<T>>;

pub(super) trait Bucket: Send + Sync {
    /// What messages call it.
    fn url(&self) -> &str;
    /// The part of `range` that the object has, or `None` if there is no such object.
    fn get(&self, name: &str, range: Range<u64>) -> Pending<Option<Bytes>>;
    /// Stores `chunks` as one object unless the name is taken, and says whether it did.
    fn create(&self, name: &str, chunks: Vec<Bytes>) -> Pending<bool>;
    /// Stores an object, in place of any of that name.
    fn put(&self, name: &str, chunks: Vec<Bytes>) -> Pending<()>;
    /// Makes sure that there is no such object.
    fn delete(&self, name: &str) -> Pending<()>;
    /// The names directly in `folder` that sort after `between.start` and before its end, in any order.
    fn list(&self, folder: &str, between: Range<String>) -> Result<Vec<String>>;
    /// The names of the folders in `folder`, in any order.
    fn folders(&self, folder: &str) -> Result<Vec<String>>;
}

/// Gives the answers of `requests` in order, with up to `depth` of them under way.
pub(super) fn pipeline<T>(
    requests: impl Iterator<Item = Pending<T>>,
    depth: usize,
) -> impl Iterator<Item = Result<T>> {
    let (mut requests, mut started) = (requests.fuse(), VecDeque::new());
    iter::from_fn(move || {
        started.extend(requests.by_ref().take(depth - started.len()));
        started.pop_front().map(|answer| answer())
    })
}

/// Some services take `If-None-Match` and ignore it.
pub(super) fn require_conditional_writes(bucket: &dyn Bucket) -> Result<()> {
    let create = || bucket.create(PROBE, vec![Bytes::from_static(b"kvgroup archive\n")])();
    if create()? && create()? {
        return Err(Error::Refused(format!(
            "{} let an object be created twice, so it cannot keep a replaced server out; use a \
             service that honours If-None-Match on uploads",
            bucket.url()
        )));
    }
    Ok(())
}

/// Reads a number that is written with exactly `digits` digits, as those in our names are.
pub(super) fn number_in(name: &str, digits: usize) -> Option<u64> {
    name.parse().ok().filter(|number| format!("{number:0digits$}") == name)
}
