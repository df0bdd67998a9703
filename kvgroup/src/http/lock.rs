//! A PUT that waits for its key to be absent: a fair lock, for one request.

use std::time::Duration;

use kv::{Committed, Version, Write, WriteError};
use tokio::time::Instant;

use super::call::Call;
use super::refusal::Refusal;
use super::request::Received;
use crate::service::{Interrupted, Level};
use kv::wire::{Outcome, ProblemKind};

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

    let _attempt = call.wait_for_earlier_attempts(bytes.clone(), grant.1, deadline).await?;
    // The place is taken first, so that nobody overtakes it during the look-up.
    let waiter = waiting.for_lock(key.clone(), lease);
    if let Some(committed) = call.recall(bytes.clone()).await? {
        return Ok(committed);
    }
    let mut has_waited = !waiter.has_turn();
    loop {
        call.check_lease(lease)?;
        let is_last_try = match waiting.until(grant, deadline, waiter.turn()).await {
            Ok(()) => false,
            Err(Interrupted::TimeUp) if waiter.has_turn() => true,
            Err(interrupted) => return Err(give_up(interrupted)),
        };
        call.check_lease(lease)?;
        match call.try_submit_from_line(write.clone(), bytes.clone(), has_waited).await? {
            Err(WriteError::ConditionFailed { .. }) if !is_last_try => has_waited = true,
            result => return Ok(result?),
        }
    }
}
