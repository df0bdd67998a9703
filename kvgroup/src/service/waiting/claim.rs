//! Waiting for a job to claim.
//!
//! The head of a prefix's line counts the jobs after each change, and wakes as many waiters as it
//! takes to claim them. So one job wakes one waiter, and a burst is claimed with one sync. A waiter
//! keeps its place until it has a job. The next head therefore counts only once the claims before
//! it are stored, and one that was overtaken is still first.

use std::time::Duration;

use kv::{Committed, Op, OpResult, Subscription, Topic, Write};
use tokio::time::Instant;

use super::Interrupted;
use super::line::Ticket;
use crate::service::{
    Charge, Counted, Error, Level, PAGE_VALUE_BYTES, Retry, Session, answer_bytes,
};

/// Counting holds the store's lock. Any more jobs are for the next head to count.
const MAX_COUNTED_JOBS: usize = 1000;

struct Waiter {
    ticket: Ticket<'static, String>,
    /// Only the head has one.
    changes: Option<Subscription>,
    _counted: Counted<'static>,
}

impl Session {
    /// Stores a write of one [`Op::Claim`], once there is a job for it. Returns it with the room for
    /// its answer, or `None` if it found no job within `wait`.
    pub(crate) async fn claim(
        &self,
        write: Write,
        mut retry: Option<Retry>,
        wait: Duration,
    ) -> Result<Option<(Committed, Charge)>, Error> {
        self.authorize(&write)?;
        let [Op::Claim { prefix, limit, .. }] = write.ops() else {
            unreachable!("it is one claim")
        };
        let (service, mut waiter) = (self.service, None);
        let (permission, deadline) = ((Level::Write, prefix.as_bytes()), Instant::now() + wait);
        let _attempt = self.wait_for_earlier_attempts(&mut retry, permission, deadline).await?;
        loop {
            let (jobs, bytes) = service.reader.peek_jobs(prefix, *limit);
            let (has_waited, mut lacks_room) = (waiter.is_some(), false);
            // With no job, only a first try can find something: the answer to an earlier attempt.
            if jobs > 0 || (!has_waited && retry.is_some()) {
                // Once it is committed the answer is owed, so its room is taken first.
                match service.budget.admit_answer(answer_bytes(jobs, bytes.min(PAGE_VALUE_BYTES))) {
                    // Were it refused, the next would be too, and the line would empty.
                    Err(_) if has_waited => lacks_room = true,
                    room => {
                        let (room, claim) = (room?, self.sign(write.clone(), retry));
                        let committed = self.submit_from_line(claim, 0, has_waited).await?;
                        if committed.replayed || found_jobs(&committed) {
                            return Ok(Some((committed, room)));
                        }
                        retry = retry.map(Retry::as_first_attempt);
                    }
                }
            }
            if wait.is_zero() {
                return Ok(None);
            }
            let waiter = waiter.get_or_insert_with(|| Waiter {
                ticket: service.waiters.claims.join(prefix.clone(), *limit),
                changes: None,
                _counted: Counted::new(&service.metrics.claim_waiters),
            });
            let ready = async {
                match lacks_room {
                    true => service.budget.wait_for_room().await,
                    false => self.claim_turn(waiter).await,
                }
            };
            match self.until(permission, deadline, ready).await {
                Ok(()) => {}
                Err(Interrupted::Denied(denied)) => return Err(denied.into()),
                Err(Interrupted::Stopping | Interrupted::TimeUp) => return Ok(None),
            }
        }
    }

    /// Resolves when there is probably a job for `waiter`.
    async fn claim_turn(&self, Waiter { ticket, changes, .. }: &mut Waiter) {
        let reader = &self.service.reader;
        while !ticket.is_head() {
            ticket.woken().await;
            if !ticket.is_head() {
                return;
            }
        }
        loop {
            match changes {
                None => *changes = Some(reader.subscribe(Topic::Prefix(ticket.name.clone()))),
                Some(changes) => self.changed(changes).await,
            }
            if let (jobs @ 1.., _) = reader.peek_jobs(&ticket.name, MAX_COUNTED_JOBS) {
                return ticket.wake_for(jobs);
            }
        }
    }
}

/// Whether a claim took jobs, or moved some. Its answer is then remembered, so it cannot wait on.
fn found_jobs(committed: &Committed) -> bool {
    !matches!(&committed.results[..], [OpResult::Claimed { jobs, dead: 0 }] if jobs.is_empty())
}
