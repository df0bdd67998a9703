//! Memory that is counted for as long as it is held.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Bytes that have been added to an account. Dropping the charge takes them off again.
#[must_use]
#[derive(Debug)]
pub(crate) struct Charge {
    pub(crate) account: &'static AtomicU64,
    pub(crate) bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let before = self.account.fetch_sub(self.bytes, Relaxed);
            assert!(before >= self.bytes, "an account holds all of its charges");
        }
    }
}
