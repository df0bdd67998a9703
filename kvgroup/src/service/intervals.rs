//! Reads and transactions over intervals of keys, whose answers have no limit on their size.
//!
//! An answer only shares its entries with the store, so it is cheap to find. It is therefore charged
//! to the budget once its size is known, before the protocol encodes it.

use kv::{
    Entry, Key, Op, OpResult, Range, Ranged, Step, StepResult, Txn, TxnResult, Version, Write,
};

use super::{Charge, Error, FREE_ANSWER_BYTES, Level, Session, Submission, answer_bytes};

/// A transaction that may return or remove more keys than this waits for others like it.
const BULK_KEYS: usize = 1000;
/// What a key in a transaction's answer takes while that is encoded, besides its name and its value.
const ENCODED_KEY_BYTES: usize = 256;

impl Session {
    /// The newest version.
    pub(crate) fn version(&self) -> Version {
        self.service.reader.version()
    }

    /// Refuses an unknown caller, and takes the first version of a store that is empty.
    pub(crate) async fn leave_version_zero(&self) -> Result<(), Error> {
        self.authenticate()?;
        if self.version() == Version::default() {
            Box::pin(self.service.queue.submit(Write::new([Op::SpendFirstVersion]), 0, None))
                .await??;
        }
        Ok(())
    }

    /// Reads `range`, now or `at` a version, and also returns the room for the answer.
    pub(crate) async fn range(
        &self,
        range: Range,
        at: Option<Version>,
    ) -> Result<(Ranged, Charge), Error> {
        self.require(Level::Read, range.interval.common_prefix())?;
        let service = self.service;
        if at.is_none() && range.interval.as_key().is_none() {
            service.pacer.turn(0).await;
        }
        let admit = move |found: Ranged| {
            let bytes = answer_bytes(found.entries.len(), size_bytes(&found.entries));
            Ok((found, service.budget.admit_answer(bytes)?))
        };
        match at.is_none().then(|| service.reader.try_range(&range)).flatten() {
            Some(found) => admit(found),
            None => {
                let read = move || admit(service.reader.range(&range, at)?);
                Box::pin(service.pacer.search(self.source_of(at), read)).await
            }
        }
    }

    /// Runs a transaction that came in a request of `size_bytes`. It also returns the room for the
    /// keys of its ranges and deletes, if they are many or large.
    pub(crate) async fn txn(
        &self,
        txn: Txn,
        size_bytes: usize,
        charge: Option<Charge>,
    ) -> Result<(Version, TxnResult, Option<Charge>), Error> {
        let (budget, mut is_bulk, mut copies_values) = (&self.service.budget, false, false);
        txn.all(&mut |_| true, &mut |step| {
            match step {
                Step::Range(it) => {
                    is_bulk |= it.interval.as_key().is_none() && it.limit > BULK_KEYS
                }
                Step::Delete { interval, .. } => is_bulk |= interval.as_key().is_none(),
                Step::Put { value, .. } => copies_values |= value.is_none(),
                _ => {}
            }
            true
        });
        let permit = if is_bulk { Some(Box::pin(budget.admit_bulk_removal()).await) } else { None };
        let submission =
            Submission { write: Write::new([Op::Txn(txn)]), size_bytes, charge, retry: None };
        let mut committed = match copies_values || submission.write.is_read_only() {
            true => Box::pin(self.transact(submission)).await?.0,
            false => self.write(submission).await?,
        };
        let Some(OpResult::Txn(result)) = committed.results.pop() else {
            unreachable!("a transaction has a transaction's result")
        };
        // A slow reader can keep this answer waiting for room, and must not hold up other deletes.
        drop(permit);
        let room = match result_bytes(&result) {
            ..=FREE_ANSWER_BYTES => None,
            bytes => Some(Box::pin(budget.admit_owed_answer(bytes)).await),
        };
        Ok((committed.version, result, room))
    }
}

fn result_bytes(txn: &TxnResult) -> usize {
    let bytes = txn.results.iter().map(|result| match result {
        StepResult::Range(Ranged { entries, .. })
        | StepResult::Delete { previous: entries, .. } => {
            entries.len() * ENCODED_KEY_BYTES + size_bytes(entries)
        }
        StepResult::Put(_) => 0,
        StepResult::Txn(nested) => result_bytes(nested),
    });
    bytes.sum()
}

fn size_bytes(entries: &[(Key, Entry)]) -> usize {
    entries.iter().map(|(key, entry)| key.as_bytes().len() + entry.value().len()).sum()
}
