//! Deciding a batch: turning writes into answers and records, without touching the state.
//!
//! A write sees three layers: what its own earlier ops staged, what earlier writes of the batch
//! decided (the [`Overlay`]), and the durable state. So a batch gives the results that its writes
//! would give one after another.

mod ops;
mod overlay;
mod transaction;

use std::sync::Arc;

pub(crate) use overlay::Overlay;
pub(crate) use transaction::{Staging, Transaction};

use crate::clock::Timestamp;
use crate::format::{FrameBuilder, Record};
use crate::state::{Receipt, State};
use crate::{Committed, Write, WriteError};

/// Keeps short the time for which applying one frame holds off readers.
const MAX_FRAME_RECORDS: usize = 16_384;

/// The writes decided since the last sync. Its buffers serve one batch after another.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) overlay: Overlay,
    pub(crate) frame: FrameBuilder,
    /// How many writes have records in the frame.
    pub(crate) writes: u64,
    staging: Staging,
    /// The records of the write being decided.
    records: Vec<Record>,
}

/// What a batch is decided against.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) state: &'a State,
    pub(crate) now: Timestamp,
    pub(crate) options: &'a crate::Options,
}

impl Batch {
    pub(crate) fn clear(&mut self) {
        self.overlay.clear();
        self.frame.clear();
        self.writes = 0;
    }

    pub(crate) fn is_full(&self, frame_bytes: u64) -> bool {
        self.writes > 0
            && (self.frame.length() >= frame_bytes
                || self.overlay.records.len() >= MAX_FRAME_RECORDS)
    }

    /// Decides one write. It joins the batch only if `reserve` finds room for the frame, given
    /// its length and whether this write stores a value; a refused write leaves no trace.
    pub(crate) fn decide(
        &mut self,
        write: &Write,
        context: Context,
        reserve: impl FnOnce(u64, bool) -> Result<(), WriteError>,
    ) -> Result<Committed, WriteError> {
        if let Some(idempotency) = write.idempotency
            && let Some(receipt) = self.overlay.receipt(&idempotency.id, context)
        {
            return match receipt.idempotency == idempotency {
                true => Ok(receipt.answer.clone()),
                false => Err(WriteError::IdempotencyMismatch),
            };
        }

        let mut transaction = Transaction::new(context, &self.overlay, &mut self.staging);
        let answer = transaction.run(write)?;
        let memory_bytes = transaction.memory_bytes;
        if memory_bytes > context.options.max_memory_bytes.max(self.overlay.memory_bytes(context)) {
            return Err(WriteError::MemoryFull);
        }

        self.records.clear();
        self.records.extend(self.staging.drain());
        if let Some(idempotency) = write.idempotency {
            self.records.push(Record::Receipt(Arc::new(Receipt {
                serial: self.overlay.last_serial(context) + 1,
                stored_at: context.now,
                idempotency,
                answer: Committed { replayed: true, ..answer.clone() },
            })));
        }
        if self.records.is_empty() {
            return Ok(answer);
        }

        let length_before = self.frame.length();
        self.records.iter().for_each(|record| self.frame.push(record));
        let stores_a_value = self.records.iter().any(Record::stores_a_value);
        if let Err(refusal) = reserve(self.frame.length(), stores_a_value) {
            self.frame.truncate(length_before);
            return Err(refusal);
        }
        self.overlay.accept(self.records.drain(..), memory_bytes, context);
        self.writes += 1;
        Ok(answer)
    }
}
