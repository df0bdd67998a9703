//! `Compact`: refusing reads and watches of old revisions.
//!
//! It only moves a mark, which binds this protocol and frees nothing. So Kubernetes, which compacts
//! every five minutes, leaves the store's own history alone. A restart forgets the mark.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use kv::wire::etcd::{CompactionRequest, HeaderResponse};
use tonic::Status;

use super::call::{Call, only_header, revision};
use super::errors::{COMPACTED, FUTURE_REVISION};
use crate::service::Level;

/// The oldest revision that a client may ask for.
pub(super) struct Mark(AtomicI64);

impl Default for Mark {
    fn default() -> Self {
        Self(AtomicI64::new(-1))
    }
}

impl Mark {
    pub(super) fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

pub(super) async fn compact(
    call: &mut Call,
    request: CompactionRequest,
) -> Result<HeaderResponse, Status> {
    // It takes the past of every key from every client.
    call.session.require(Level::Write, "")?;
    let now = call.session.version();
    if request.revision > revision(now) {
        return Err(FUTURE_REVISION.into());
    }
    match call.api.compacted.0.fetch_max(request.revision, Relaxed) < request.revision {
        true => Ok(only_header(now)),
        false => Err(COMPACTED.into()),
    }
}
