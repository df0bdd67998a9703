//! A transaction as etcd has it: compares that choose between two lists of steps, which may nest.
//!
//! It is one [`Op`](crate::Op) of a write. Unlike the others, it sees a key with a deadline until that
//! is swept.

use bytes::Bytes;

use crate::{Entry, Interval, Key, Range, Ranged, Version};

/// If every compare holds it runs `success`, and otherwise `failure`. Compares at any depth see the
/// store as it was before the write. The caller bounds the depth.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Txn {
    /// What to ask.
    pub compares: Vec<Compare>,
    /// The steps if all hold.
    pub success: Vec<Step>,
    /// The steps if one does not.
    pub failure: Vec<Step>,
}

/// Holds if every key of the interval stands in `relation` to `operand`. If the interval has no key,
/// its numbers count as 0 and a compare of values is false.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Compare {
    /// The keys.
    pub interval: Interval,
    /// How each must compare.
    pub relation: Relation,
    /// Which part of the entry, and with what.
    pub operand: Operand,
}

/// How a part of an entry must compare with an [`Operand`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Relation {
    Equal,
    NotEqual,
    Greater,
    Less,
}

/// A part of an entry, and what to compare it with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operand {
    /// [`Entry::puts`].
    Puts(i64),
    /// [`Entry::created`].
    Created(i64),
    /// [`Entry::version`].
    Version(i64),
    /// [`Entry::lease_alias`].
    Lease(i64),
    /// [`Entry::value`].
    Value(Bytes),
}

/// One step of a [`Txn`]. It sees the steps before it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Reads. The ranges of one write may pass a million keys, and return 16 MiB.
    Range(Box<Range>),
    /// Stores a value, which ends any claim on the key.
    Put {
        /// Where.
        key: Key,
        /// What. `None` keeps the value, and needs the key to exist.
        value: Option<Bytes>,
        /// For how long.
        attach: Attach,
    },
    /// Removes as many keys as half the memory budget can keep track of.
    Delete {
        /// Which.
        interval: Interval,
        /// Whether to return them.
        with_previous: bool,
    },
    /// A nested transaction.
    Txn(Box<Txn>),
    /// Fails the write with [`OpFailure::Aborted`](crate::OpFailure::Aborted) and this number. It stands
    /// for a step that is known to be wrong, which counts only if its branch is taken.
    Abort(u32),
}

/// How long the key of a [`Step::Put`] lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attach {
    /// Until it is deleted.
    Nothing,
    /// As long as the lease with this id.
    Lease(Version),
    /// As long as it would have. The key must exist.
    Keep,
}

/// What a [`Txn`] did.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TxnResult {
    /// Whether every compare held.
    pub succeeded: bool,
    /// A result for each step of the branch that ran.
    pub results: Vec<StepResult>,
}

/// The result of one [`Step`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StepResult {
    /// What a range found.
    Range(Ranged),
    /// What the key had before a put.
    Put(Option<Entry>),
    /// What a delete removed.
    Delete {
        /// How many keys.
        count: u64,
        /// Those keys in order, if they were asked for.
        previous: Vec<(Key, Entry)>,
    },
    /// What a nested transaction did.
    Txn(TxnResult),
}

impl Txn {
    /// One that just runs `step`.
    pub fn of(step: Step) -> Self {
        Self { success: vec![step], ..Self::default() }
    }

    /// Whether `test` accepts every compare, and every step that is no transaction, in both branches
    /// and at any depth.
    pub fn all(
        &self,
        compare: &mut impl FnMut(&Compare) -> bool,
        test: &mut impl FnMut(&Step) -> bool,
    ) -> bool {
        self.compares.iter().all(&mut *compare)
            && self.success.iter().chain(&self.failure).all(|step| match step {
                Step::Txn(nested) => nested.all(compare, test),
                step => test(step),
            })
    }

    /// Whether it names only single keys, and so needs no keys in order.
    pub(crate) fn has_only_single_keys(&self) -> bool {
        self.all(&mut |compare| compare.interval.as_key().is_some(), &mut |step| match step {
            Step::Range(range) => range.interval.as_key().is_some(),
            Step::Delete { interval, .. } => interval.as_key().is_some(),
            _ => true,
        })
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.all(&mut |_| true, &mut |step| matches!(step, Step::Range(_) | Step::Abort(_)))
    }

    /// The size of the values that it brings.
    pub(crate) fn value_bytes(&self) -> u64 {
        let mut bytes = 0;
        self.all(&mut |_| true, &mut |step| {
            if let Step::Put { value: Some(value), .. } = step {
                bytes += value.len() as u64;
            }
            true
        });
        bytes
    }
}

impl Compare {
    /// Whether it is true of a key with this entry, or of an interval with none.
    pub(crate) fn holds(&self, entry: Option<&Entry>) -> bool {
        let number = |of: fn(&Entry) -> i64| entry.map_or(0, of);
        let order = match (&self.operand, entry) {
            (Operand::Puts(puts), _) => number(|it| it.puts() as i64).cmp(puts),
            (Operand::Created(at), _) => number(|it| it.created().get() as i64).cmp(at),
            (Operand::Version(at), _) => number(|it| it.version().get() as i64).cmp(at),
            (Operand::Lease(alias), _) => number(Entry::lease_alias).cmp(alias),
            (Operand::Value(value), Some(entry)) => entry.value().cmp(value),
            (Operand::Value(_), None) => return false,
        };
        match self.relation {
            Relation::Equal => order.is_eq(),
            Relation::NotEqual => order.is_ne(),
            Relation::Greater => order.is_gt(),
            Relation::Less => order.is_lt(),
        }
    }
}
