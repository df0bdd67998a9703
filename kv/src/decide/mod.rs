//! Deciding a batch: turning writes into answers and records, without touching the state.
//!
//! A write sees three layers: what its own earlier ops staged, what earlier writes of the batch
//! decided (the [`Overlay`]), and the durable state. So a batch gives the results that its writes
//! would give one after another.

mod leases;
mod logs;
mod ops;
mod overlay;
mod queues;
mod transaction;
mod txn;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use overlay::Overlay;
pub(crate) use queues::MAX_CLAIM_KEYS;
pub(crate) use transaction::{Staging, Transaction};

use crate::clock::Now;
use crate::format::{FrameBuilder, Receipt, Record, Stamp};
use crate::space::{Effect, Need};
use crate::state::State;
use crate::{Committed, Entry, Key, Op, OpFailure, OpResult, Options, Write, WriteError};

/// Keeps short the time for which applying one frame holds off readers.
const MAX_FRAME_RECORDS: usize = 16_384;
/// On a full disk, a receipt may have this many results for each record that frees something.
const RESULTS_PER_REMOVAL: usize = 16;

/// The writes decided since the last sync. Its buffers serve one batch after another.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) overlay: Overlay,
    pub(crate) frame: FrameBuilder,
    /// How many writes have records in the frame.
    pub(crate) writes: u64,
    /// For each result from the first of those on, how many there were by then.
    writes_by_result: Vec<u64>,
    staging: Staging,
    /// The records of the write being decided.
    records: Vec<Record>,
}

/// What a batch is decided against.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) state: &'a State,
    pub(crate) now: Now,
    pub(crate) options: &'a Options,
    /// That of the segment which the frame goes to.
    pub(crate) format: u32,
}

/// Why a write did not join the batch. It has left no trace.
pub(crate) enum Rejection {
    Refused(WriteError),
    /// It would take this much more memory, which the budget does not have.
    NoMemory {
        bytes: u64,
    },
    /// The log has no room for it. It can be decided again once there is.
    NoRoom(Need),
    /// The batch's own tombstones may be what took it over a limit. It must be the first of a frame,
    /// or its result would depend on how writes were batched.
    NotInThisFrame,
}

impl Batch {
    pub(crate) fn clear(&mut self) {
        self.overlay.clear();
        self.frame.clear();
        self.writes = 0;
        self.writes_by_result.clear();
    }

    pub(crate) fn is_full(&self, frame_bytes: u64) -> bool {
        self.writes > 0
            && (self.frame.length() >= frame_bytes
                || self.overlay.records.len() >= MAX_FRAME_RECORDS)
    }

    /// Notes that the write that was decided last has been given its result.
    pub(crate) fn note_result(&mut self) {
        if self.writes > 0 {
            self.writes_by_result.push(self.writes);
        }
    }

    /// For each result that depends on the frame, which are the last, whether its write is in it.
    pub(crate) fn results_in_frame(&self) -> Vec<bool> {
        let before = [0].iter().chain(&self.writes_by_result);
        before.zip(&self.writes_by_result).map(|(before, after)| after > before).collect()
    }

    /// Decides one write, and adds it to the batch if `has_room`, given the frame's length without
    /// it and what it needs, says so.
    pub(crate) fn decide(
        &mut self,
        write: &Write,
        context: Context,
        has_room: impl FnOnce(u64, Need) -> bool,
    ) -> Result<(Committed, Effect), Rejection> {
        if let Some(answer) = self.replay(write, context).map_err(Rejection::Refused)? {
            return Ok((answer, Effect::Removal));
        }
        if write.ops.iter().any(Op::walks_keys) {
            self.overlay.sort_keys();
        }
        let mut transaction = Transaction::new(context, &self.overlay, &mut self.staging);
        let answer = transaction.run(write).map_err(|refusal| match refusal {
            WriteError::OpFailed { failure: OpFailure::TooManyKeys, .. } if self.writes > 0 => {
                Rejection::NotInThisFrame
            }
            refusal => Rejection::Refused(refusal),
        })?;
        let memory_bytes = transaction.memory_bytes;
        let growth_bytes = memory_bytes.saturating_sub(self.overlay.memory_bytes(context));
        let max_memory_bytes = match write.only_claims() {
            true => context.options.max_memory_with_claims,
            false => context.options.max_memory_bytes,
        };
        if growth_bytes > 0 && memory_bytes > max_memory_bytes {
            return Err(Rejection::NoMemory { bytes: growth_bytes });
        }

        self.collect_records(write, &answer, context);
        let effect = match self.only_removes(context.format) {
            true => Effect::Removal,
            false if growth_bytes == 0 || write.only_claims() => Effect::Overwrite,
            false => Effect::Growth,
        };
        if self.records.is_empty() {
            return Ok((answer, effect));
        }

        let length_before = self.frame.length();
        self.records.iter().for_each(|record| self.frame.push(record));
        let need = Need { effect, frame_bytes: self.frame.length() };
        if !has_room(length_before, need) {
            self.frame.truncate(length_before);
            self.records.clear();
            return Err(Rejection::NoRoom(need));
        }
        self.overlay.accept(self.records.drain(..), &mut self.staging.layer, memory_bytes);
        self.writes += 1;
        Ok((answer, effect))
    }

    /// Whether the write's records may use the margin that a full disk keeps for deletes. Remembered
    /// answers could use that up and free nothing.
    fn only_removes(&self, format: u32) -> bool {
        let earns_its_receipt = match self.records.split_last() {
            Some((Record::Receipt(receipt), removals)) => {
                receipt.answer.results.len().max(1) <= RESULTS_PER_REMOVAL * removals.len()
            }
            _ => true,
        };
        earns_its_receipt && self.records.iter().all(|record| record.is_removal_in(format))
    }

    /// Turns the staged effects of `write` into its records.
    fn collect_records(&mut self, write: &Write, answer: &Committed, context: Context) {
        self.records.clear();
        let is_change = !self.staging.is_empty();
        if is_change && context.format > 1 && !self.overlay.has_stamp_by(&write.author) {
            let (version, time, author) = (answer.version, context.now.time, write.author.clone());
            self.records.push(Record::Stamp(Stamp { version, time, author }));
        }
        self.records.extend(self.staging.drain());
        // Idle workers poll, and their retries should find the jobs that have come since.
        let is_remembered = is_change || !(write.only_claims() || write.only_recalls);
        if let Some(idempotency) = write.idempotency.filter(|_| is_remembered) {
            let mut answer = Committed { replayed: true, ..answer.clone() };
            for jobs in claimed_jobs(&mut answer) {
                jobs.iter_mut().for_each(|(_, entry)| *entry = Entry::plain(entry.version(), &[]));
            }
            let (serial, stored_at) = (self.overlay.last_serial(context) + 1, context.now.time);
            let receipt = Receipt { serial, stored_at, idempotency, answer };
            self.records.push(Record::Receipt(Arc::new(receipt)));
        }
    }

    /// The remembered answer, if the write repeats one that was stored.
    fn replay(&self, write: &Write, context: Context) -> Result<Option<Committed>, WriteError> {
        let Some(idempotency) = write.idempotency else { return Ok(None) };
        let is_forgotten = |(ago, at): (Duration, Instant)| {
            let ago = ago.saturating_add(at.elapsed());
            context.state.receipts.may_have_forgotten(&idempotency.id, ago, context.now)
        };
        let mut answer = match self.overlay.receipt(&idempotency.id, context) {
            Some(receipt) if receipt.idempotency == idempotency => receipt.answer.clone(),
            Some(_) => return Err(WriteError::IdempotencyMismatch),
            None if write.first_sent.is_some_and(is_forgotten) => {
                return Err(WriteError::Forgotten);
            }
            None => return Ok(None),
        };
        for jobs in claimed_jobs(&mut answer) {
            jobs.retain_mut(|(key, entry)| {
                let present = self.overlay.entry(key, context).filter(|present| {
                    present.version() == entry.version() && present.is_live(|| context.now.time)
                });
                present.map(|present| *entry = present.clone()).is_some()
            });
        }
        Ok(Some(answer))
    }
}

/// The jobs of each claim in an answer. They are remembered as keys and versions, without values.
fn claimed_jobs(answer: &mut Committed) -> impl Iterator<Item = &mut Vec<(Key, Entry)>> {
    answer.results.iter_mut().filter_map(|result| match result {
        OpResult::Claimed { jobs, .. } => Some(jobs),
        _ => None,
    })
}
