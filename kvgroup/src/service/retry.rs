//! Making a write safe to repeat.
//!
//! The client gives the write a key. The store remembers the answer under a hash of that key and the
//! token's name, or the token itself if it has no name. With it goes a hash of the request, by which
//! the store tells a retry from another use of the key. Both are kept on disk, so what goes into them
//! is part of the format.
//!
//! A retry is owed its first answer whatever has happened since. So whoever would refuse one for the
//! state of the store, or make it wait, must [recall](Session::recall) that answer first.

use std::time::{Duration, Instant};

use kv::{Committed, Write};
use sha2::{Digest, Sha256};

use super::{Error, Session};

#[derive(Clone, Copy)]
pub(crate) struct Retry {
    pub(super) id: [u8; 16],
    request: [u8; 16],
    /// How long before that instant the first attempt was sent. Answers are forgotten in time, and
    /// this lets the store refuse a retry that it cannot judge.
    age: Option<(Duration, Instant)>,
}

impl Retry {
    pub(super) fn apply(self, write: Write) -> Write {
        let write = write.idempotent(self.id, self.request);
        match self.age {
            Some((age, at)) => write.first_sent(age.saturating_add(at.elapsed())),
            None => write,
        }
    }

    /// For when the store has said that no earlier attempt was stored. A first attempt cannot grow
    /// too old, however long it waits.
    pub(super) fn as_first_attempt(self) -> Self {
        Self { age: None, ..self }
    }
}

impl Session {
    /// `request` is all the parts of the request that a retry must repeat.
    pub(crate) fn retry(
        &self,
        key: &[u8],
        request: &[&[u8]],
        age: Option<(Duration, Instant)>,
    ) -> Retry {
        let by_token = hash(&[self.caller.identity(), key]);
        // The first attempt may be from before the token had a name, or from release 1.1.0.
        let name = self.caller.name().filter(|_| !self.service.reader.remembers(&by_token));
        let id = name.map_or(by_token, |name| hash(&[b"name", name.as_bytes(), key]));
        Retry { id, request: hash(request), age }
    }

    /// The remembered answer of an earlier attempt, if there is one. The question goes through the
    /// queue, and so comes after an attempt that is still in there.
    pub(crate) async fn recall(&self, retry: Option<Retry>) -> Result<Option<Committed>, Error> {
        let Some(retry) = retry else { return Ok(None) };
        let answer = self.service.queue.submit(retry.apply(Write::recall()), 0, None).await??;
        Ok(answer.replayed.then_some(answer))
    }
}

/// The first half of the SHA-256 of the parts, each after its length.
fn hash(parts: &[&[u8]]) -> [u8; 16] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    let digest = hasher.finalize();
    std::array::from_fn(|index| digest[index])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_hash_is_frozen_since_stores_keep_it() {
        let hash = u128::from_be_bytes(super::hash(&[b"", b"key"]));
        assert_eq!(format!("{hash:032x}"), "a348f79c184bf95a893aae85b673cc55");
    }
}
