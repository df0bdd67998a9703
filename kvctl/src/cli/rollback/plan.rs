//! Deciding what a rollback does to each key.
//!
//! It is a merge join of three states: the target, the one that the user has seen in a preview, and
//! the present. The second is needed for a key that was deleted after the preview, since an absent
//! key has no version to tell when it went.

use std::collections::HashSet;
use std::time::Duration;

use crate::wire::{Name, Payload};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::state::{State, Stored};
use super::terraform;
use crate::cli::failure::Result;

/// A deadline is put back as a time to live, so it lands a request's time late. Within this, a
/// second rollback takes it for the same.
const DEADLINE_SLACK: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) key: Name,
    pub(super) action: Action,
    /// The key's present value, if it has one and the report shows values.
    pub(super) old: Option<Payload>,
    /// For a Terraform state, the key of its lock, which must be absent.
    pub(super) lock: Option<String>,
}

impl Step {
    pub(super) fn skip(key: Name, reason: Reason) -> Self {
        Self { key, action: Action::Skip(reason), old: None, lock: None }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Action {
    /// `over` is the version that the key must still have, or none if it must still be absent.
    Put {
        value: Payload,
        deadline: Option<Timestamp>,
        over: Option<u64>,
    },
    Delete {
        version: u64,
    },
    Skip(Reason),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Reason {
    /// After the version that the user has seen.
    Changed,
    /// It is or was alive only for as long as some process is.
    Leased,
    /// A worker is busy with it, or it is delayed.
    Claimed,
    /// The deadline that it had then has passed.
    Expired,
    /// It is or was the lock of a Terraform run.
    Lock,
    /// It is a Terraform state, and a run holds its lock.
    Locked,
}

/// A step for each key that is not as it was, in key order.
pub(super) struct Plan<'a> {
    target: State<'a>,
    /// None if that is the present.
    seen: Option<State<'a>>,
    now: State<'a>,
    with_values: bool,
    /// The Terraform states whose locks it has met. A lock sorts after its state.
    pub(super) locked: HashSet<Name>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(
        target: State<'a>,
        seen: Option<State<'a>>,
        now: State<'a>,
        with_values: bool,
    ) -> Self {
        Self { target, seen, now, with_values, locked: HashSet::new() }
    }

    fn next_step(&mut self) -> Result<Option<Step>> {
        loop {
            let states = [&self.target, &self.now].into_iter().chain(&self.seen);
            let Some(key) = states.filter_map(State::first_key).min().cloned() else {
                return Ok(None);
            };
            let (then, now) = (self.target.take(&key)?, self.now.take(&key)?);
            let changed = match &mut self.seen {
                Some(seen) => version(&seen.take(&key)?) != version(&now),
                None => false,
            };
            self.locked.extend(now.as_ref().and_then(locked_state).map(Name::from));
            if version(&then) == version(&now) {
                continue;
            }
            let is_state =
                then.iter().chain(&now).any(|it| terraform::is_state(it.value.as_bytes()));
            if let Some(action) = decide(then, &now, changed) {
                let old = now.filter(|_| self.with_values).map(|now| now.value);
                let lock = key.as_plain().filter(|_| is_state).and_then(terraform::lock_of);
                return Ok(Some(Step { key, action, old, lock }));
            }
        }
    }
}

impl Iterator for Plan<'_> {
    type Item = Result<Step>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_step().transpose()
    }
}

fn version(stored: &Option<Stored>) -> Option<u64> {
    stored.as_ref().map(|stored| stored.version)
}

fn locked_state(stored: &Stored) -> Option<&str> {
    terraform::state_locked_by(stored.key.as_plain()?, stored.value.as_bytes())
}

/// What to do with a key whose version differs from the one that it had.
fn decide(then: Option<Stored>, now: &Option<Stored>, changed: bool) -> Option<Action> {
    let (over, time) = (version(now), Timestamp::now());
    let reason = match (&then, now) {
        _ if then.iter().chain(now).any(|stored| stored.leased) => Reason::Leased,
        _ if then.iter().chain(now).any(|stored| locked_state(stored).is_some()) => Reason::Lock,
        (_, Some(now)) if now.claimed_until.is_some_and(|until| until > time) => Reason::Claimed,
        (Some(then), Some(now)) if alike(then, now) => return None,
        _ if changed => Reason::Changed,
        (Some(then), _) if then.deadline.is_some_and(|deadline| deadline <= time) => {
            Reason::Expired
        }
        _ => {
            let put =
                then.map(|Stored { value, deadline, .. }| Action::Put { value, deadline, over });
            return put.or(over.map(|version| Action::Delete { version }));
        }
    };
    Some(Action::Skip(reason))
}

fn alike(then: &Stored, now: &Stored) -> bool {
    let same_deadline = match (then.deadline, now.deadline) {
        (Some(then), Some(now)) => now.duration_since(then).unsigned_abs() <= DEADLINE_SLACK,
        (then, now) => then == now,
    };
    same_deadline && then.value.as_bytes() == now.value.as_bytes()
}
