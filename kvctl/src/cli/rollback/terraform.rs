//! Telling Terraform's keys from others.
//!
//! A run's lock is the key `{state}.lock`. Putting an old lock back would block every later run, and
//! deleting a live one, or changing its state, would let two runs write over each other.

use serde::Deserialize;

const LOCK_SUFFIX: &str = ".lock";

/// The key of the lock that would guard `state`, if that can be a key.
pub(super) fn lock_of(state: &str) -> Option<String> {
    Some(format!("{state}{LOCK_SUFFIX}")).filter(|lock| kv::Key::new(lock).is_ok())
}

/// The state that this key locks, if it is a lock.
pub(super) fn state_locked_by<'a>(key: &'a str, value: &[u8]) -> Option<&'a str> {
    #[derive(Deserialize)]
    struct Lock {
        #[serde(rename = "ID")]
        _id: String,
    }
    key.strip_suffix(LOCK_SUFFIX).filter(|_| serde_json::from_slice::<Lock>(value).is_ok())
}

/// Whether a value is a state, encrypted or not.
pub(super) fn is_state(value: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct State {
        #[serde(rename = "lineage")]
        _lineage: String,
    }
    value.starts_with(b"{") && serde_json::from_slice::<State>(value).is_ok()
}
