//! Asking the server whether it would take a write, without making it.
//!
//! A probe is a write under a condition that cannot hold. Any token that may write can learn the
//! limit on values this way, while the server tells it only to an admin.

use std::collections::BTreeSet;

use crate::wire::{Check, Name, Op, ProblemKind, Txn};
use crate::{Client, Condition, Error, PutOptions};

use super::json_lines::MAX_SEQNO;
use super::record::Record;
use crate::cli::failure::{Failure, Result};

/// Fails as a put of so many bytes would.
pub(super) fn put(client: &Client, key: &Name, size: usize) -> Result {
    let Some(plain) = key.as_plain() else {
        let never = Txn::new(
            [Check::version(key.clone(), MAX_SEQNO)],
            [Op::put(key.clone(), vec![b'0'; size])],
        );
        return judge(client.txn(&never).map(drop));
    };
    let never = PutOptions::default().condition(Condition::Version(MAX_SEQNO));
    judge(client.put_with(plain, vec![0; size], never).map(drop))
}

/// Fails as an append of so many bytes would.
pub(super) fn append(client: &Client, log: &str, size: usize) -> Result {
    judge(client.log_append(log, MAX_SEQNO, vec![0; size]))
}

fn judge(answer: Result<(), Error>) -> Result {
    match answer {
        Err(error) if error.is(ProblemKind::ConditionFailed) => Ok(()),
        Err(error) if error.is(ProblemKind::ExpectationMismatch) => Ok(()),
        Err(Error::Unknown(cause)) => Err(Error::NoAnswer(cause).into()),
        answer => Ok(answer?),
    }
}

/// The sizes of the values to be stored.
#[derive(Default)]
pub(super) struct Sizes {
    distinct: BTreeSet<usize>,
    largest: Option<Record>,
}

/// Values of `size` bytes or more are refused.
pub(super) struct TooLarge {
    pub(super) size: usize,
    /// What the server said of the largest.
    pub(super) refusal: Failure,
}

impl Sizes {
    pub(super) fn note(&mut self, record: Record) {
        let size = record.value().len();
        if self.distinct.last().is_none_or(|&largest| largest < size) {
            self.largest = Some(record);
        }
        self.distinct.insert(size);
    }

    /// Probes with the largest value and, if that is too large, bisects for the first that is.
    pub(super) fn too_large(self, client: &Client) -> Result<Option<TooLarge>> {
        let Some(largest) = &self.largest else { return Ok(None) };
        let refusal_of = |size| {
            let probed = match largest {
                Record::Key { key, .. } => put(client, key, size),
                Record::Entry { log, .. } => append(client, log, size),
            };
            match probed.map_err(|failure| failure.context(largest)) {
                Err(failure) if failure.is(ProblemKind::TooLarge) => Ok(Some(failure)),
                probed => probed.map(|()| None),
            }
        };
        let Some(refusal) = refusal_of(largest.value().len())? else { return Ok(None) };
        let sizes = Vec::from_iter(self.distinct);
        let (mut low, mut high) = (0, sizes.len() - 1);
        while low < high {
            let middle = low.midpoint(high);
            match refusal_of(sizes[middle])? {
                Some(_) => high = middle,
                None => low = middle + 1,
            }
        }
        Ok(Some(TooLarge { size: sizes[high], refusal }))
    }
}
