//! The memory for bodies and answers in flight.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;

use crate::refusal::Refusal;

/// An answer up to this size is part of what any connection costs, and is not counted.
pub(crate) const FREE_ANSWER_BYTES: usize = 16 << 10;
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(20);

/// Large answers start only while a quarter of it is free, so that clients that stop reading
/// cannot keep out writes.
pub(crate) struct Budget {
    used_bytes: AtomicU64,
    max_bytes: u64,
}

/// Some of the budget, until it is dropped.
#[must_use]
pub(crate) struct Charge {
    budget: &'static Budget,
    bytes: u64,
}

impl Budget {
    pub(crate) fn new(max_bytes: u64) -> Self {
        Self { used_bytes: AtomicU64::new(0), max_bytes }
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        self.used_bytes.load(Relaxed)
    }

    pub(crate) fn empty_charge(&'static self) -> Charge {
        Charge { budget: self, bytes: 0 }
    }

    fn has_room_for_answer(&self, used_bytes: u64) -> bool {
        used_bytes <= self.max_bytes / 4 * 3
    }

    /// Takes the room for an answer of about this size, for while it is being made.
    pub(crate) fn admit_answer(&'static self, bytes: usize) -> Result<Charge, Refusal> {
        if bytes <= FREE_ANSWER_BYTES {
            return Ok(self.empty_charge());
        }
        let take = |used| self.has_room_for_answer(used).then_some(used + bytes as u64);
        self.used_bytes.fetch_update(Relaxed, Relaxed, take).map_err(|_| exhausted())?;
        Ok(Charge { budget: self, bytes: bytes as u64 })
    }

    /// Resolves when a large answer may be admitted again.
    pub(crate) async fn wait_for_room(&self) {
        while !self.has_room_for_answer(self.used_bytes()) {
            tokio::time::sleep(LOOK_AGAIN_AFTER).await;
        }
    }

    /// A body that is alone may be larger than the whole budget.
    fn has_room_for_body(&self, used_bytes: u64, own_bytes: u64, more_bytes: u64) -> bool {
        used_bytes == own_bytes || used_bytes + more_bytes <= self.max_bytes
    }

    /// Refuses a body that would not fit now. It takes nothing: a declared length is cheap to send.
    pub(crate) fn expect_body(&self, bytes: u64) -> Result<(), Refusal> {
        if bytes == 0 || self.has_room_for_body(self.used_bytes(), 0, bytes) {
            Ok(())
        } else {
            Err(exhausted())
        }
    }

    /// Counts `answer` until the last of it has been sent.
    pub(crate) fn hold(&'static self, answer: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Held<T>(T, #[expect(dead_code, reason = "held for its drop")] Charge);

        impl<T: AsRef<[u8]>> AsRef<[u8]> for Held<T> {
            fn as_ref(&self) -> &[u8] {
                self.0.as_ref()
            }
        }

        let bytes = answer.as_ref().len();
        if bytes <= FREE_ANSWER_BYTES {
            return Bytes::from_owner(answer);
        }
        self.used_bytes.fetch_add(bytes as u64, Relaxed);
        Bytes::from_owner(Held(answer, Charge { budget: self, bytes: bytes as u64 }))
    }
}

impl Charge {
    /// Raises a body's charge to `bytes`.
    pub(crate) fn raise_to(&mut self, bytes: u64) -> Result<(), Refusal> {
        let more = bytes.saturating_sub(self.bytes);
        let fits = |used| self.budget.has_room_for_body(used, self.bytes, more);
        if more > 0 {
            let raise = |used| fits(used).then_some(used + more);
            self.budget
                .used_bytes
                .fetch_update(Relaxed, Relaxed, raise)
                .map_err(|_| exhausted())?;
            self.bytes = bytes;
        }
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.used_bytes.fetch_sub(self.bytes, Relaxed);
        }
    }
}

fn exhausted() -> Refusal {
    Refusal::overloaded("bodies and answers in flight fill --queue-memory")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_that_are_still_being_made_count_and_leave_room_for_bodies() {
        let budget = &*Box::leak(Box::new(Budget::new(8 << 20)));
        let admitted: Vec<_> = (0..100).filter_map(|_| budget.admit_answer(1 << 20).ok()).collect();
        assert_eq!(admitted.len(), 7);
        assert!(budget.empty_charge().raise_to(1 << 20).is_ok());
        drop(admitted);
        assert_eq!(budget.used_bytes(), 0);
    }
}
