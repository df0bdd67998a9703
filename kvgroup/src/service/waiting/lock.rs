//! Waiting for a key to be absent, in order to create it: a fair lock.
//!
//! The line only says who tries next. The write's own check is what excludes other holders, so a
//! write that never stood in line can overtake it but cannot break the lock. The head keeps its
//! place until its write is answered, and goes on waiting there if it was overtaken.

use std::time::Duration;

use kv::wire::Outcome;
use kv::{Committed, Key, LeaseId, Topic, WriteError};
use tokio::time::Instant;

use super::Interrupted;
use super::line::Ticket;
use crate::service::write::lease_of;
use crate::service::{Counted, Error, Level, Retry, Session, Submission};

const MAX_WAITING_BYTES: usize = 64 << 10;

impl Session {
    /// Stores a write that checks that `key` is absent, once the waiters before it are served.
    pub(crate) async fn lock(
        &self,
        key: &Key,
        submission: Submission,
        wait: Duration,
    ) -> Result<Committed, Error> {
        let Submission { write, size_bytes, charge, mut retry } = submission;
        self.authorize(&write)?;
        if size_bytes > MAX_WAITING_BYTES {
            return Err(Error::TooLargeToWait);
        }
        let service = self.service;
        let _room = service.budget.admit_waiting(size_bytes as u64).map_err(|_| {
            Error::Overloaded("writes that wait for locks fill their quarter of --queue-memory")
        })?;
        drop(charge);

        let (permission, deadline) = ((Level::Write, key.as_bytes()), Instant::now() + wait);
        let _attempt = self.wait_for_earlier_attempts(&mut retry, permission, deadline).await?;
        // The ticket is taken first, so that nobody overtakes it during the recall.
        let ticket = service.waiters.locks.join(key.clone(), 1);
        let _counted = Counted::new(&service.metrics.lock_waiters);
        if let Some(committed) = self.recall(retry).await? {
            return Ok(committed);
        }
        let write = self.sign(write, retry.map(Retry::as_first_attempt));
        let lease = write.ops().iter().find_map(lease_of);
        let mut has_waited = !self.has_turn(&ticket);
        loop {
            self.check_leases(&write)?;
            let turn = self.lock_turn(&ticket, lease);
            let is_last_try = match self.until(permission, deadline, turn).await {
                Ok(()) => false,
                Err(Interrupted::TimeUp) if self.has_turn(&ticket) => true,
                Err(Interrupted::TimeUp) => {
                    return Err(Error::LockHeld(service.reader.get(key).map(|it| it.version())));
                }
                Err(Interrupted::Denied(denied)) => return Err(denied.into()),
                Err(Interrupted::Stopping) => return Err(Error::Stopping(Outcome::NotApplied)),
            };
            self.check_leases(&write)?;
            match self.submit_from_line(write.clone(), size_bytes, has_waited).await {
                Err(Error::Write(WriteError::ConditionFailed { .. })) if !is_last_try => {
                    has_waited = true;
                }
                result => return result,
            }
        }
    }

    fn has_turn(&self, ticket: &Ticket<Key>) -> bool {
        ticket.is_head() && self.service.reader.get(&ticket.name).is_none()
    }

    /// Resolves when `ticket` has its turn, or `lease` has ended.
    async fn lock_turn(&self, ticket: &Ticket<'_, Key>, lease: Option<LeaseId>) {
        let reader = &self.service.reader;
        let released = async {
            ticket.reach_head().await;
            let mut changes = reader.subscribe(Topic::Key(ticket.name.clone()));
            while !self.has_turn(ticket) {
                self.changed(&mut changes).await;
            }
        };
        let Some(lease) = lease else { return released.await };
        let lease_ended = async {
            let mut changes = reader.subscribe(Topic::Lease(lease));
            while reader.lease(lease).is_some() {
                self.changed(&mut changes).await;
            }
        };
        tokio::select! {
            () = released => {}
            () = lease_ended => {}
        }
    }
}
