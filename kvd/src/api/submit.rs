//! Handing a request's write to the committer.
//!
//! Every write gets its author and its idempotency key here. A retry is owed its first answer
//! whatever has happened since, so a handler that would refuse one for the state of the store, or
//! make it wait, asks for that answer first.

use bytes::Bytes;
use kv::{Committed, Condition, Key, Version, Write, WriteError};

use super::call::Call;
use super::refusal::Refusal;
use super::request::Received;
use crate::service::Leases;

impl Call {
    pub(super) fn idempotency_id(&self) -> Option<[u8; 16]> {
        self.idempotency.as_ref().map(|idempotency| idempotency.id)
    }

    /// Gives `write` its author, and ties it to the request's idempotency key.
    pub(super) async fn sign(&mut self, mut write: Write, body: &[u8]) -> Write {
        if let Some(name) = self.caller.name() {
            write = write.by(name);
        }
        let (Some(idempotency), request) = (&self.idempotency, &self.request) else { return write };
        self.service.pacer.run(body.len(), || idempotency.apply(write, request, body)).await
    }

    /// Hands `write` to the committer, and waits until it is durable or refused.
    pub(super) async fn submit(
        &mut self,
        write: Write,
        Received { bytes, charge }: Received,
    ) -> Result<Result<Committed, WriteError>, Refusal> {
        let write = self.sign(write, &bytes).await;
        let size_bytes = bytes.len() as u64;
        drop(bytes);
        Ok(self.service.queue.submit(write, size_bytes, charge).await?)
    }

    /// Submits a write of one op, which may use `lease`.
    pub(super) async fn submit_leased(
        &mut self,
        lease: Option<Version>,
        write: Write,
        body: Received,
    ) -> Result<Committed, Refusal> {
        match self.check_lease(lease) {
            Ok(()) => self.submit(write, body).await?.map_err(|it| Refusal::of_write(&it, false)),
            // A first attempt may have been stored while the lease lived.
            Err(refusal) => Box::pin(self.recall(body.bytes)).await?.ok_or(refusal),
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
        match self.submit(look_up, Received { bytes: body, charge: None }).await? {
            Ok(committed) => Ok(Some(committed)),
            Err(WriteError::ConditionFailed { .. }) => Ok(None),
            Err(error) => Err(Refusal::of_write(&error, false)),
        }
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
