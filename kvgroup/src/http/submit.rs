//! Handing a request's write to the committer.
//!
//! Every write gets its author and its idempotency key here. A retry is owed its first answer
//! whatever has happened since, so a handler that would refuse one for the state of the store, or
//! make it wait, asks for that answer first.

use bytes::Bytes;
use kv::{Committed, Condition, Key, Version, Write, WriteError};
use tokio::time::Instant;

use super::call::Call;
use super::refusal::Refusal;
use super::request::Received;
use crate::service::{Attempt, Interrupted, Leases, Need};

impl Call {
    /// Hands `write` to the committer, and waits until it is durable or refused.
    pub(super) async fn submit(
        &mut self,
        write: Write,
        body: Received,
    ) -> Result<Committed, Refusal> {
        Ok(self.try_submit(write, body).await??)
    }

    /// The same, for a handler that words the store's refusal itself.
    pub(super) async fn try_submit(
        &mut self,
        write: Write,
        Received { bytes, charge }: Received,
    ) -> Result<Result<Committed, WriteError>, Refusal> {
        let write = self.add_author_and_idempotency(write, &bytes).await;
        let size_bytes = bytes.len() as u64;
        drop(bytes);
        Ok(self.service.queue.submit(write, size_bytes, charge).await?)
    }

    /// Submits a write that may stand in a line. Overload spares it only once it `has_waited` there.
    pub(super) async fn try_submit_from_line(
        &mut self,
        write: Write,
        body: Bytes,
        has_waited: bool,
    ) -> Result<Result<Committed, WriteError>, Refusal> {
        if !has_waited {
            return self.try_submit(write, Received { bytes: body, charge: None }).await;
        }
        let write = self.add_author_and_idempotency(write, &body).await;
        Ok(self.service.queue.submit_in_turn(write, body.len() as u64).await?)
    }

    /// Submits a write of one op, which may use `lease`.
    pub(super) async fn submit_leased(
        &mut self,
        lease: Option<Version>,
        write: Write,
        body: Received,
    ) -> Result<Committed, Refusal> {
        let checked = self.check_lease(lease);
        Ok(self.submit_or_recall(checked, write, body).await??)
    }

    /// Submits `write` if it has passed its handler's check. If not, a first attempt may have, so a
    /// retry still gets that answer.
    pub(super) async fn submit_or_recall(
        &mut self,
        checked: Result<(), Refusal>,
        write: Write,
        body: Received,
    ) -> Result<Result<Committed, WriteError>, Refusal> {
        match checked {
            Ok(()) => self.try_submit(write, body).await,
            Err(refusal) => Box::pin(self.recall(body.bytes)).await?.map(Ok).ok_or(refusal),
        }
    }

    /// The remembered answer to this request, if it is a retry. The look-up goes through the queue
    /// as a write that cannot succeed, and so comes after a first attempt that is still in there.
    pub(super) async fn recall(&mut self, body: Bytes) -> Result<Option<Committed>, Refusal> {
        if self.idempotency.is_none() {
            return Ok(None);
        }
        let any_key = Key::new("-").expect("a valid key");
        let look_up = Write::default().check(any_key, Condition::VersionIn(Vec::new()));
        match self.try_submit(look_up, Received { bytes: body, charge: None }).await? {
            Err(WriteError::ConditionFailed { .. }) => {
                self.note_nothing_stored();
                Ok(None)
            }
            result => Ok(Some(result?)),
        }
    }

    /// The store has said that no earlier attempt was stored. From here on the request counts as
    /// a first attempt, which cannot grow too old however long it waits.
    pub(super) fn note_nothing_stored(&mut self) {
        if let Some(idempotency) = &mut self.idempotency {
            idempotency.age = None;
        }
    }

    /// Keeps a retry out of a line while an earlier attempt stands in it, perhaps on a connection
    /// that has died unnoticed. That one would be served first, and the retry never hear of it.
    ///
    /// The caller holds the result until it has its answer. It must look that answer up next, also
    /// if the time is up or the server is stopping.
    pub(super) async fn wait_for_earlier_attempts(
        &mut self,
        body: Bytes,
        need: Need<'_>,
        deadline: Instant,
    ) -> Result<Option<Attempt<'static>>, Refusal> {
        let (Some(idempotency), waiting) = (&self.idempotency, self.service.waiting()) else {
            return Ok(None);
        };
        let attempt = waiting.for_earlier_attempts(idempotency.id);
        if !attempt.is_head() && self.recall(body).await?.is_none() {
            let waited = waiting.until((self.caller, need), deadline, attempt.reach_head()).await;
            if let Err(Interrupted::Denied(denied)) = waited {
                return Err(denied.into());
            }
        }
        Ok(Some(attempt))
    }

    async fn add_author_and_idempotency(&mut self, mut write: Write, body: &[u8]) -> Write {
        if let Some(name) = self.caller.name() {
            write = write.by(name);
        }
        let (Some(idempotency), request) = (&self.idempotency, &self.request) else { return write };
        self.service.pacer.run(body.len(), || idempotency.apply(write, request, body)).await
    }

    pub(super) fn leases(&self) -> Leases<'static> {
        self.service.leases(self.caller)
    }

    /// Refuses a lease that has ended, or is another token's.
    pub(super) fn check_lease(&self, lease: Option<Version>) -> Result<(), Refusal> {
        lease.map(|id| self.leases().get(id)).transpose()?;
        Ok(())
    }
}
