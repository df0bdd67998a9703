//! A PUT that waits for its key to be absent: a fair lock, for one request.

use std::time::Duration;

use kv::{Committed, Version, Write, WriteError};
use tokio::time::Instant;

use super::call::Call;
use super::refusal::Refusal;
use super::request::Received;
use crate::service::{Interrupted, Level};
use crate::wire::{Outcome, ProblemKind};

const MAX_WAITING_BODY_BYTES: usize = 64 << 10;

/// Stores `write`, which checks that the path's key is absent, once the waiters before it are served.
pub(super) async fn acquire(
    call: &mut Call,
    lease: Option<Version>,
    write: Write,
    Received { bytes, charge }: Received,
    wait: Duration,
) -> Result<Committed, Refusal> {
    if bytes.len() > MAX_WAITING_BODY_BYTES {
        let detail = "a write that waits may have at most 64 KiB; store the rest in another key";
        return Err(Refusal::new(ProblemKind::TooLarge, detail));
    }
    let (service, key, deadline) = (call.service, call.name().clone(), Instant::now() + wait);
    let _room = service.budget.admit_waiting(bytes.len() as u64).map_err(|_| {
        Refusal::overloaded("writes that wait for locks fill their quarter of --queue-memory")
    })?;
    drop(charge);
    let (waiting, grant) = (service.waiting(), (call.caller, (Level::Write, key.as_str())));
    let give_up = |interrupted| match interrupted {
        Interrupted::Denied(denied) => Refusal::from(denied),
        Interrupted::Stopping => Refusal::stopping(Outcome::NotApplied),
        Interrupted::TimeUp => Refusal::lock_held(service.reader.get(&key).map(|it| it.version())),
    };

    let attempt = call.idempotency_id().map(|id| waiting.for_earlier_attempts(id));
    if let Some(attempt) = attempt.as_ref().filter(|attempt| !attempt.is_head()) {
        waiting.until(grant, deadline, attempt.reach_head()).await.map_err(give_up)?;
    }
    // The place is taken first, so that nobody overtakes it during the look-up.
    let waiter = waiting.for_lock(key.clone(), lease);
    if let Some(committed) = call.recall(bytes.clone()).await? {
        return Ok(committed);
    }
    loop {
        call.check_lease(lease)?;
        let is_last_try = match waiting.until(grant, deadline, waiter.turn()).await {
            Ok(()) => false,
            Err(Interrupted::TimeUp) if waiter.has_turn() => true,
            Err(interrupted) => return Err(give_up(interrupted)),
        };
        call.check_lease(lease)?;
        let write = call.sign(write.clone(), &bytes).await;
        match service.queue.submit_in_turn(write, bytes.len() as u64).await? {
            Err(WriteError::ConditionFailed { .. }) if !is_last_try => {}
            result => return result.map_err(|error| Refusal::of_write(&error, false)),
        }
    }
}
