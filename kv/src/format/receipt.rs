//! The record of an idempotent write's answer.

use super::fields::{Fields, Out};
use crate::clock::Timestamp;
use crate::write::Idempotency;
use crate::{Committed, Entry, OpResult};

const CREATED: u8 = 1;
const REPLACED: u8 = 2;
const DELETED: u8 = 3;
const FOUND_OF_FORMAT_1: u8 = 4;
const NOT_FOUND: u8 = 5;
const ADDED: u8 = 6;
const TOUCHED: u8 = 7;
const APPENDED: u8 = 8;
// Since format 2.
const FOUND: u8 = 9;
const APPENDED_AT: u8 = 10;
const GRANTED: u8 = 11;
const PUSHED: u8 = 12;
const CLAIMED: u8 = 13;
// Since format 3.
const CLAIMED_WITH_DEAD: u8 = 14;

/// The remembered answer of an idempotent write.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    /// Rises with each receipt, so that replay can tell which ones a snapshot already holds.
    pub(crate) serial: u64,
    pub(crate) stored_at: Timestamp,
    pub(crate) idempotency: Idempotency,
    /// Of a claimed key's entry, it has only the version.
    pub(crate) answer: Committed,
}

impl Receipt {
    /// Whether it is the answer of deletes alone, and so is small, and the same in every format.
    pub(super) fn is_of_deletes(&self) -> bool {
        self.answer.results.iter().all(|result| matches!(result, OpResult::Deleted(_)))
    }

    pub(super) fn encode<'a, 'b>(&self, out: &'a mut Out<'b>) -> &'a mut Out<'b> {
        let Self { serial, stored_at, idempotency, answer } = self;
        out.u64(*serial).u64(stored_at.0).bytes(&idempotency.id).bytes(&idempotency.request);
        out.version(answer.version).u32(answer.results.len() as u32);
        for result in &answer.results {
            match result {
                OpResult::Created => out.u8(CREATED),
                OpResult::Replaced => out.u8(REPLACED),
                OpResult::Deleted(count) => out.u8(DELETED).u64(*count),
                OpResult::Found(key, entry) => out.u8(FOUND).key(key).entry(entry),
                OpResult::NotFound => out.u8(NOT_FOUND),
                OpResult::Added(sum) => out.u8(ADDED).bytes(&sum.to_le_bytes()),
                OpResult::Touched(deadline) => {
                    out.u8(TOUCHED).deadline(deadline.map(Timestamp::of))
                }
                OpResult::Appended => out.u8(APPENDED),
                OpResult::AppendedAt(seqno) => out.u8(APPENDED_AT).u64(*seqno),
                OpResult::Txn(_) => unreachable!("such a write cannot be idempotent"),
                OpResult::Granted => out.u8(GRANTED),
                OpResult::Pushed(key) => out.u8(PUSHED).key(key),
                OpResult::Claimed { jobs, dead } => {
                    match dead {
                        0 => out.u8(CLAIMED),
                        _ => out.u8(CLAIMED_WITH_DEAD).u32(*dead),
                    };
                    let out = out.u32(jobs.len() as u32);
                    jobs.iter().fold(out, |out, (key, entry)| out.key(key).version(entry.version()))
                }
            };
        }
        out
    }

    pub(super) fn decode(fields: &mut Fields) -> Option<Self> {
        let (serial, stored_at) = (fields.counter()?, fields.timestamp()?);
        let idempotency = Idempotency { id: fields.array()?, request: fields.array()? };
        let (version, results) = (fields.version()?, fields.list(decode_result)?);
        let answer = Committed { version, results, replayed: true };
        Some(Self { serial, stored_at, idempotency, answer })
    }
}

fn decode_result(fields: &mut Fields) -> Option<OpResult> {
    Some(match fields.u8()? {
        CREATED => OpResult::Created,
        REPLACED => OpResult::Replaced,
        DELETED => OpResult::Deleted(fields.u64()?),
        FOUND => OpResult::Found(fields.key()?, fields.entry()?),
        FOUND_OF_FORMAT_1 => OpResult::Found(fields.key()?, fields.entry_of_format_1()?),
        NOT_FOUND => OpResult::NotFound,
        ADDED => OpResult::Added(i64::from_le_bytes(fields.array()?)),
        TOUCHED => OpResult::Touched(fields.deadline()?.map(Timestamp::system_time)),
        APPENDED => OpResult::Appended,
        APPENDED_AT => OpResult::AppendedAt(fields.counter()?),
        GRANTED => OpResult::Granted,
        PUSHED => OpResult::Pushed(fields.key()?),
        kind @ (CLAIMED | CLAIMED_WITH_DEAD) => OpResult::Claimed {
            dead: if kind == CLAIMED { 0 } else { fields.u32()? },
            jobs: fields.list(|it| Some((it.key()?, Entry::plain(it.version()?, &[]))))?,
        },
        _ => return None,
    })
}
