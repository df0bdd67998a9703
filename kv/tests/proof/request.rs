//! Reads requests as `Vectors/Text.lean` prints them.

use bytes::Bytes;
use kv::{Condition, Key, Op, Version, Write};

/// Checks and ops, with commas between them.
pub(crate) fn write(text: &str) -> Write {
    let (mut checks, mut ops) = (Vec::new(), Vec::new());
    for part in text.split(", ") {
        match &part.split(' ').collect::<Vec<_>>()[..] {
            ["if", name, words @ ..] => checks.push((key(name), condition(words))),
            words => ops.push(op(words)),
        }
    }
    checks.into_iter().fold(Write::new(ops), |write, (key, condition)| write.check(key, condition))
}

fn condition(words: &[&str]) -> Condition {
    let version = |word: &&str| Version::new(number(word)).expect("a version");
    match words {
        ["exists"] => Condition::Exists,
        ["absent"] => Condition::Absent,
        ["in", one] => Condition::Version(version(one)),
        ["in", list @ ..] => Condition::VersionIn(list.iter().map(version).collect()),
        ["not-in", list @ ..] => Condition::VersionNotIn(list.iter().map(version).collect()),
        ["is", wanted] => Condition::Value(bytes(wanted)),
        _ => panic!("unknown condition {words:?}"),
    }
}

fn op(words: &[&str]) -> Op {
    match words {
        ["put", name, value] => Op::Put { key: key(name), value: bytes(value), ttl: None },
        ["delete", name] => Op::Delete(key(name)),
        ["get", name] => Op::Get(key(name)),
        ["append", log, seqno, value] => {
            Op::Append { log: key(log), seqno: number(seqno), value: bytes(value) }
        }
        ["truncate", log, below] => Op::Truncate { log: key(log), below: number(below) },
        _ => panic!("unknown op {words:?}"),
    }
}

pub(crate) fn key(word: &str) -> Key {
    Key::new(word).expect("a key")
}

pub(crate) fn number(word: &str) -> u64 {
    word.parse().expect("a number")
}

fn bytes(word: &str) -> Bytes {
    Bytes::copy_from_slice(word.as_bytes())
}
