//! From a transaction's JSON to the store's write.
//!
//! Each kind of op takes the members that it uses out of its JSON object. Any that is left over is refused.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use kv::{Condition, Key, Lifetime, Op, Version, Write};

use crate::http::keys::put_op;
use crate::http::queues::push_op;
use crate::http::refusal::Refusal;
use crate::http::request::{check_prefix, key_from, key_from_base64, lifetime};
use kv::wire::{self, OpKind, ProblemKind, Ttl, Txn};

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
    fn check(&self, mut check: wire::Check) -> Result<(Key, Condition), Refusal> {
        let mut text = Some(std::mem::take(&mut check.key)).filter(|key| !key.is_empty());
        let key = self.key(&mut text, &mut check.key_base64)?;
        if check.members().count() != 1 {
            return Err(
                self.invalid("it needs exactly one of version, exists, value, value_base64")
            );
        }
        let condition = match (check.version, check.exists) {
            (Some(version), _) => Condition::Version(self.number("version", version)?),
            (_, Some(true)) => Condition::Exists,
            (_, Some(false)) => Condition::Absent,
            (None, None) => {
                Condition::Value(self.value(&mut check.value, &mut check.value_base64)?)
            }
        };
        Ok((key, condition))
    }

    fn op(&self, mut json: wire::Op) -> Result<Op, Refusal> {
        let mut key = || self.key(&mut json.key, &mut json.key_base64);
        let mut value = || self.value(&mut json.value, &mut json.value_base64);
        let op = match json.op {
            OpKind::Put => put_op(key()?, value()?, self.lifetime(&mut json)?),
            OpKind::Push => {
                let prefix = self.prefix(&mut json.prefix, "a queue needs a prefix")?;
                push_op(prefix, value()?, self.lifetime(&mut json)?, json.delay.take())
                    .map_err(|fault| self.invalid(fault))?
            }
            OpKind::Delete => Op::Delete(key()?),
            OpKind::Get => Op::Get(key()?),
            OpKind::Touch => {
                Op::Touch { key: key()?, ttl: self.required("ttl", &mut json.ttl)?.map(Ttl::get) }
            }
            OpKind::Add => Op::Add {
                key: key()?,
                by: self.required("by", &mut json.by)?,
                min: json.min.take().unwrap_or(i64::MIN),
                max: json.max.take().unwrap_or(i64::MAX),
                ttl: json.ttl.take().flatten().map(Ttl::get),
            },
            OpKind::Append => Op::Append {
                log: self.name("log", &mut json.log)?,
                seqno: self.number("seqno", self.required("seqno", &mut json.seqno)?)?.get(),
                value: value()?,
            },
            OpKind::DeletePrefix => {
                Op::DeletePrefix(self.prefix(&mut json.prefix, "an empty prefix would delete all")?)
            }
        };
        match json.members().next() {
            Some(extra) => Err(self.invalid(format_args!("this op takes no {extra}"))),
            None => Ok(op),
        }
    }

    fn required<T>(&self, name: &str, member: &mut Option<T>) -> Result<T, Refusal> {
        member.take().ok_or_else(|| self.invalid(format_args!("{name} is missing")))
    }

    fn key(&self, text: &mut Option<String>, base64: &mut Option<String>) -> Result<Key, Refusal> {
        match base64.take() {
            None => self.name("key", text),
            Some(_) if text.is_some() => Err(self.invalid("it takes only one of key, key_base64")),
            Some(base64) => key_from_base64(&base64, format_args!("{self}.key_base64")),
        }
    }

    fn name(&self, name: &str, member: &mut Option<String>) -> Result<Key, Refusal> {
        key_from(self.required(name, member)?.as_bytes(), format_args!("{self}.{name}"))
    }

    fn prefix(&self, member: &mut Option<String>, if_empty: &str) -> Result<String, Refusal> {
        let prefix = self.required("prefix", member)?;
        if prefix.is_empty() {
            return Err(self.invalid(if_empty));
        }
        check_prefix(&prefix, format_args!("{self}.prefix")).map(|()| prefix)
    }

    fn lifetime(&self, json: &mut wire::Op) -> Result<Lifetime, Refusal> {
        let lease = json.lease.take().map(|lease| self.number("lease", lease)).transpose()?;
        lifetime(json.ttl.take().flatten().map(Ttl::get), lease).map_err(|it| self.invalid(it))
    }

    fn number(&self, member: &str, number: u64) -> Result<Version, Refusal> {
        Version::new(number)
            .ok_or_else(|| self.invalid(format_args!("{member} must be below 2^53")))
    }

    fn value(
        &self,
        text: &mut Option<String>,
        base64: &mut Option<String>,
    ) -> Result<Bytes, Refusal> {
        let bytes = match (text.take(), base64.take()) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(base64)) => BASE64_STANDARD.decode(base64).map_err(|cause| {
                self.invalid(format_args!("value_base64 is not standard, padded base64: {cause}"))
            })?,
            _ => return Err(self.invalid("it needs exactly one of value, value_base64")),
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
