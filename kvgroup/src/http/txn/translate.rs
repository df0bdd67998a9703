//! From a transaction's JSON to the store's write.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use kv::{Condition, Key, Op, Version, Write};

use super::shapes;
use crate::http::keys::put_op;
use crate::http::refusal::Refusal;
use crate::http::request::{check_prefix, key_from, lifetime};
use crate::service::{Level, Need};
use kv::wire::{self, OpKind, ProblemKind, Ttl, Txn};

/// Every name in the transaction, with the level that its use needs.
pub(super) fn needs(txn: &Txn) -> impl Iterator<Item = Need<'_>> {
    let checks = txn.checks.iter().map(|check| (Level::Read, check.key.as_str()));
    checks.chain(txn.ops.iter().flat_map(|op| {
        let level = if op.op == OpKind::Get { Level::Read } else { Level::Write };
        [&op.key, &op.prefix, &op.log].into_iter().flatten().map(move |name| (level, name.as_str()))
    }))
}

/// Each op that uses a lease, by its index. A run of ops with one lease counts as its first.
pub(super) fn leases(txn: &Txn) -> Vec<(usize, Version)> {
    let ops = txn.ops.iter().enumerate();
    let mut leases: Vec<_> =
        ops.filter_map(|(at, op)| Some((at, Version::new(op.lease?)?))).collect();
    leases.dedup_by_key(|(_, lease)| *lease);
    leases
}

pub(super) fn to_write(txn: Txn, max_value_bytes: u64) -> Result<Write, Refusal> {
    let mut ops = Vec::with_capacity(txn.ops.len());
    for (index, op) in txn.ops.into_iter().enumerate() {
        ops.push(Item { list: "ops", index, max_value_bytes }.op(op)?);
    }
    let mut write = Write::new(ops);
    for (index, check) in txn.checks.into_iter().enumerate() {
        let (key, condition) = Item { list: "checks", index, max_value_bytes }.check(check)?;
        write = write.check(key, condition);
    }
    Ok(write)
}

/// The check or op that is being translated, which its errors name.
struct Item {
    list: &'static str,
    index: usize,
    max_value_bytes: u64,
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.list, self.index)
    }
}

impl Item {
    fn check(&self, check: wire::Check) -> Result<(Key, Condition), Refusal> {
        shapes::CHECK.check(check.members()).map_err(|fault| self.invalid(fault))?;
        let condition = match (check.version, check.exists) {
            (Some(version), _) => Condition::Version(self.number("version", version)?),
            (_, Some(true)) => Condition::Exists,
            (_, Some(false)) => Condition::Absent,
            (None, None) => Condition::Value(self.value(check.value, check.value_base64)?),
        };
        Ok((self.key("key", Some(check.key))?, condition))
    }

    /// Once the shape is right, no default below stands in for a member that the op requires.
    fn op(&self, op: wire::Op) -> Result<Op, Refusal> {
        shapes::of_op(op.op).check(op.members()).map_err(|fault| self.invalid(fault))?;
        let ttl = op.ttl.flatten().map(Ttl::get);
        let lease = op.lease.map(|lease| self.number("lease", lease)).transpose()?;
        let lifetime = lifetime(ttl, lease).map_err(|fault| self.invalid(fault))?;
        let key = || self.key("key", op.key);
        let value = || self.value(op.value, op.value_base64);
        Ok(match op.op {
            OpKind::Put => put_op(key()?, value()?, lifetime),
            OpKind::Push => {
                let prefix = self.prefix(op.prefix, "a queue needs a prefix")?;
                Op::Push { prefix, value: value()?, lifetime }
            }
            OpKind::Delete => Op::Delete(key()?),
            OpKind::Get => Op::Get(key()?),
            OpKind::Touch => Op::Touch { key: key()?, ttl },
            OpKind::Add => Op::Add {
                key: key()?,
                by: op.by.unwrap_or_default(),
                min: op.min.unwrap_or(i64::MIN),
                max: op.max.unwrap_or(i64::MAX),
                ttl,
            },
            OpKind::Append => Op::Append {
                log: self.key("log", op.log)?,
                seqno: self.number("seqno", op.seqno.unwrap_or_default())?.get(),
                value: value()?,
            },
            OpKind::DeletePrefix => {
                Op::DeletePrefix(self.prefix(op.prefix, "an empty prefix would delete all")?)
            }
        })
    }

    fn key(&self, member: &str, name: Option<String>) -> Result<Key, Refusal> {
        key_from(name.unwrap_or_default().as_bytes(), format_args!("{self}.{member}"))
    }

    fn prefix(&self, prefix: Option<String>, if_empty: &str) -> Result<String, Refusal> {
        let prefix = prefix.filter(|it| !it.is_empty()).ok_or_else(|| self.invalid(if_empty))?;
        check_prefix(&prefix, format_args!("{self}.prefix")).map(|()| prefix)
    }

    fn number(&self, member: &str, number: u64) -> Result<Version, Refusal> {
        Version::new(number)
            .ok_or_else(|| self.invalid(format_args!("{member} must be below 2^53")))
    }

    fn value(&self, text: Option<String>, base64: Option<String>) -> Result<Bytes, Refusal> {
        let bytes = match base64 {
            Some(base64) => BASE64_STANDARD.decode(base64).map_err(|cause| {
                self.invalid(format_args!("value_base64 is not standard, padded base64: {cause}"))
            })?,
            None => text.unwrap_or_default().into_bytes(),
        };
        let max = self.max_value_bytes;
        if bytes.len() as u64 > max {
            let detail = format!("{self}: a value may have at most {max} bytes; raise --max-value");
            return Err(Refusal::new(ProblemKind::TooLarge, detail));
        }
        Ok(bytes.into())
    }

    fn invalid(&self, fault: impl fmt::Display) -> Refusal {
        Refusal::invalid(format_args!("{self}: {fault}"))
    }
}
