//! Writes, on their way to the committer.
//!
//! What a write needs is read from its ops: the grants, the leases that must be the caller's, and the
//! memory for its answer. So a protocol only translates, and cannot forget a check.

use kv::{Attach, Committed, LeaseId, Lifetime, Op, Step, Txn, Write};

use super::access::{Denied, Level, Permission};
use super::{Charge, Error, LeaseError, Retry, Session};

/// A write, with what is known of the request that asked for it.
pub(crate) struct Submission {
    pub(crate) write: Write,
    /// The size of the request's body.
    pub(crate) size_bytes: usize,
    /// The body's share of the budget, which is held until the write has left the queue.
    pub(crate) charge: Option<Charge>,
    pub(crate) retry: Option<Retry>,
}

impl Session {
    /// Hands a write to the committer, and waits until it is durable or refused. A write whose answer
    /// may carry stored values needs [`Session::transact`].
    pub(crate) async fn write(&self, submission: Submission) -> Result<Committed, Error> {
        let Submission { write, size_bytes, charge, retry } = submission;
        self.authorize(&write)?;
        if let Err(error) = self.check_leases(&write) {
            // The lease may have ended after a first attempt was stored.
            return Box::pin(self.recall(retry)).await?.ok_or(error);
        }
        let _permit = match write.ops().iter().any(|op| matches!(op, Op::DeletePrefix(_))) {
            true => Some(Box::pin(self.service.budget.admit_bulk_removal()).await),
            false => None,
        };
        Ok(self.service.queue.submit(self.sign(write, retry), size_bytes as u64, charge).await??)
    }

    /// Runs any write, and also returns the memory reserved for its answer. A write that only reads is
    /// answered at once, without the committer.
    pub(crate) async fn transact(
        &self,
        submission: Submission,
    ) -> Result<(Committed, Charge), Error> {
        let (service, size_bytes, write) = (self.service, submission.size_bytes, &submission.write);
        let prepare = || {
            self.authorize(write)?;
            self.expected_bytes(write)
        };
        let room_bytes = service.pacer.run(size_bytes, prepare).await?;
        if write.is_read_only() {
            // A read-only transaction never waits for the committer, so it must yield here.
            service.pacer.turn(size_bytes).await;
            let committed = service.pacer.run(size_bytes, || service.reader.query(write)).await?;
            return Ok((committed, service.budget.admit_answer(room_bytes)?));
        }
        // Reserve the answer's memory first, since a committed write can no longer be refused.
        let room = service.budget.admit_answer(room_bytes)?;
        Ok((self.write(submission).await?, room))
    }

    /// Adds the write's author, and what makes it safe to repeat.
    pub(super) fn sign(&self, mut write: Write, retry: Option<Retry>) -> Write {
        if let Some(name) = self.caller.name() {
            write = write.by(name);
        }
        match retry {
            Some(retry) => retry.apply(write),
            None => write,
        }
    }

    /// Refuses unless the caller's grants cover every check and every op.
    pub(super) fn authorize(&self, write: &Write) -> Result<(), Denied> {
        let checks = write.checks().iter().map(|(key, _)| (Level::Read, key.as_bytes()));
        let dead_letters = write.ops().iter().filter_map(|op| match op {
            Op::Claim { dead_letters: Some(to), .. } => Some((Level::Write, to.prefix.as_bytes())),
            _ => None,
        });
        let ops = write.ops().iter().filter_map(permission);
        self.caller.require(checks.chain(ops).chain(dead_letters))?;
        write.ops().iter().try_for_each(|op| match op {
            Op::Txn(txn) => self.authorize_txn(txn),
            _ if permission(op).is_none() => self.require_somewhere(Level::Write),
            _ => Ok(()),
        })
    }

    /// A grant must cover the whole of each interval, in both branches.
    fn authorize_txn(&self, txn: &Txn) -> Result<(), Denied> {
        for compare in &txn.compares {
            self.require(Level::Read, compare.interval.common_prefix())?;
        }
        txn.success.iter().chain(&txn.failure).try_for_each(|step| match step {
            Step::Range(range) => self.require(Level::Read, range.interval.common_prefix()),
            Step::Put { key, .. } => self.require(Level::Write, key.as_bytes()),
            Step::Delete { interval, .. } => self.require(Level::Write, interval.common_prefix()),
            Step::Txn(nested) => self.authorize_txn(nested),
            Step::Abort(_) => Ok(()),
        })
    }

    /// Refuses a write that names a lease which has ended, or is another token's.
    pub(super) fn check_leases(&self, write: &Write) -> Result<(), Error> {
        let mut checked = None;
        for (index, op) in write.ops().iter().enumerate() {
            if let Some(id) = lease_of(op).filter(|id| checked != Some(*id)) {
                self.own_lease(id).map_err(|error| Error::Lease { op: Some(index), error })?;
                checked = Some(id);
            } else if let Op::Txn(txn) = op {
                self.check_leases_of_txn(txn)?;
            }
        }
        Ok(())
    }

    /// A lease that has ended counts only in the branch that is taken, so that is left to the store.
    fn check_leases_of_txn(&self, txn: &Txn) -> Result<(), LeaseError> {
        txn.success.iter().chain(&txn.failure).try_for_each(|step| match step {
            Step::Put { attach: Attach::Lease(id), .. } => match self.own_lease(*id) {
                Ok(_) | Err(LeaseError::NotFound(_)) => Ok(()),
                Err(foreign) => Err(foreign),
            },
            Step::Txn(nested) => self.check_leases_of_txn(nested),
            _ => Ok(()),
        })
    }

    /// The memory that a write needs besides its body, going by the values as they are now. Those
    /// that it gets go into its answer, and those that it touches are copied.
    fn expected_bytes(&self, write: &Write) -> Result<usize, Error> {
        let (reader, limits) = (&self.service.reader, &self.service.limits);
        let length = |key: &kv::Key| reader.get(key).map_or(0, |entry| entry.value().len());
        // With the defaults of a large machine, the store's own limit on touches is the lower one.
        let max_bytes = limits.queue_memory_bytes.max(8 * limits.max_value_bytes);
        let (mut got_bytes, mut touched_bytes) = (0, 0);
        for (index, op) in write.ops().iter().enumerate() {
            match op {
                Op::Get(key) => got_bytes += length(key),
                Op::Touch { key, .. } | Op::ExtendClaim { key, .. } => touched_bytes += length(key),
                Op::Txn(txn) => {
                    _ = txn.all(&mut |_| true, &mut |step| {
                        if let Step::Put { key, value: None, .. } = step {
                            touched_bytes += length(key);
                        }
                        true
                    })
                }
                _ => {}
            }
            if touched_bytes as u64 > max_bytes {
                return Err(Error::TouchesTooMuch { op: index, max_bytes });
            }
        }
        Ok(got_bytes.min(kv::MAX_GET_BYTES) + touched_bytes)
    }
}

/// The grant that an op needs. `None` is for an op on a lease, which any writer may use,
/// and for a transaction, which needs many.
fn permission(op: &Op) -> Option<Permission<'_>> {
    Some(match op {
        Op::Get(key) => (Level::Read, key.as_bytes()),
        Op::Put { key, .. }
        | Op::PutLeased { key, .. }
        | Op::Delete(key)
        | Op::Add { key, .. }
        | Op::Touch { key, .. }
        | Op::ExtendClaim { key, .. } => (Level::Write, key.as_bytes()),
        Op::Append { log, .. }
        | Op::AppendNext { log, .. }
        | Op::Truncate { log, .. }
        | Op::DeleteLog { log, .. } => (Level::Write, log.as_bytes()),
        Op::DeletePrefix(prefix) | Op::Push { prefix, .. } | Op::Claim { prefix, .. } => {
            (Level::Write, prefix.as_bytes())
        }
        Op::Txn(_)
        | Op::GrantLeaseAs { .. }
        | Op::GrantLease { .. }
        | Op::RevokeLease(_)
        | Op::RevokeLeaseUpTo { .. } => return None,
        // An op that is not listed above could do anything.
        _ => (Level::Admin, b""),
    })
}

/// The lease that an op uses.
pub(super) fn lease_of(op: &Op) -> Option<LeaseId> {
    match op {
        Op::PutLeased { lease, .. }
        | Op::Push { lifetime: Lifetime::Lease(lease), .. }
        | Op::RevokeLease(lease)
        | Op::RevokeLeaseUpTo { lease, .. } => Some(*lease),
        _ => None,
    }
}
