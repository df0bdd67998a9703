//! Random writes over few names, so that they meet.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;

use super::picture::Picture;
use super::{Model, intervals, key};
use crate::{Condition, DeadLetters, Key, Lifetime, Op, Version, Write};

pub(super) const KEYS: [&str; 12] = [
    "a",
    "a/",
    "a//b",
    "a/b",
    "a/b/c",
    "a/c",
    "a/too long to lie inline",
    "a0",
    "b",
    "b/é",
    "count",
    "é",
];
pub(super) const PREFIXES: [&str; 7] = ["", "a", "a/", "a/b", "b/", "c", "z"];
pub(super) const LOGS: [&str; 3] = ["a", "a/log with a long name", "events"];
/// Idempotency ids are 16 times a byte below this, and requests 16 times 0 or 1.
pub(super) const IDS: u8 = 12;

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// One of [`KEYS`], or one that is not plain.
pub(super) fn any_key(rng: &mut Rng) -> Key {
    let odd: [&[u8]; 5] = [b"a\0", b"a/\xFF", b"a/\xFF/\xFF", b"a/\0/b", b"\xFF"];
    let name = odd.get(rng.usize(..15)).copied();
    Key::from_bytes(name.unwrap_or_else(|| pick(rng, &KEYS).as_bytes())).unwrap()
}

/// Each write is aimed at the store as the ones before it will have left it.
pub(super) fn batch(rng: &mut Rng, model: &Model, length: usize) -> Vec<Write> {
    let mut model = model.clone();
    let next = |_| {
        let write = write(rng, model.present());
        let _ = model.apply(&write);
        write
    };
    (0..length).map(next).collect()
}

fn write(rng: &mut Rng, store: &Picture) -> Write {
    if rng.u8(..12) == 0 {
        return Write::sweep();
    }
    if rng.u8(..6) == 0 {
        return Write { author: name(rng), ..Write::new([Op::Txn(intervals::txn(rng, store, 2))]) };
    }
    let mut ops = Vec::new();
    for _ in 0..pick(rng, &[0, 1, 1, 1, 1, 2, 3, 6]) {
        ops.push(if rng.u8(..5) < 3 { op(rng, store, &ops) } else { coordinating_op(rng, store) });
    }
    let mut write = Write::new(ops);
    write.author = name(rng);
    for _ in 0..pick(rng, &[0, 0, 0, 0, 1, 2]) {
        let key = key(pick(rng, &KEYS));
        let condition = condition(rng, store, &key);
        write = write.check(key, condition);
    }
    match rng.u8(..5) {
        0 => write.idempotent([rng.u8(..IDS); 16], [u8::from(rng.u8(..4) == 0); 16]),
        _ => write,
    }
}

fn op(rng: &mut Rng, store: &Picture, earlier: &[Op]) -> Op {
    let (key, log) = (key(pick(rng, &KEYS)), key(pick(rng, &LOGS)));
    let ttl = (rng.u8(..3) == 0).then(|| Duration::from_millis(rng.u64(1..40)));
    let is_append = |op: &&Op| matches!(op, Op::Append { log: name, .. } if *name == log);
    let appended = earlier.iter().filter(is_append).count() as u64;
    let next = store.head(&log).map_or(0, |head| head + 1) + appended;
    match rng.u8(..22) {
        0..7 => Op::Put { key, value: value(rng), ttl },
        7..9 => Op::Delete(key),
        9 => Op::DeletePrefix(pick(rng, &PREFIXES).into()),
        10 => Op::Get(key),
        11..13 => {
            let key = if rng.bool() { key } else { super::key("count") };
            let (min, max) = pick(rng, &[(i64::MIN, i64::MAX), (0, 9)]);
            Op::Add { key, by: pick(rng, &[-1, 1, 5, i64::MAX]), min, max, ttl }
        }
        13 => Op::Touch { key, ttl },
        14..17 => Op::Append { log, seqno: next, value: value(rng) },
        17 => Op::AppendNext { log, value: value(rng) },
        18 => Op::Append { log, seqno: rng.u64(..next + 2), value: value(rng) },
        19 => Op::Truncate { log, below: rng.u64(..=next) },
        20 if store.closed_logs.contains(&log) => Op::DeleteLog { log, forget: rng.u8(..4) > 0 },
        20 => Op::DeleteLog { log, forget: rng.bool() },
        _ => Op::Put { key: next_pushed(rng, store), value: value(rng), ttl },
    }
}

/// An op on a lease or a queue.
fn coordinating_op(rng: &mut Rng, store: &Picture) -> Op {
    let existing = rng.choice(store.keys.keys()).cloned().filter(|_| rng.bool());
    let key = existing.unwrap_or_else(|| key(pick(rng, &KEYS)));
    let (lease, prefix) = (lease(rng, store), pick(rng, &PREFIXES).into());
    let time = Duration::from_millis(pick(rng, &[1, 10, 35, 1 << 30]));
    match rng.u8(..20) {
        0 => {
            let alias = pick(rng, &[-1, i64::MAX, lease.get() as i64]);
            Op::GrantLeaseAs { alias, ttl: time, owner: name(rng) }
        }
        1..3 => Op::GrantLease { ttl: time, owner: name(rng) },
        3 if rng.bool() => Op::RevokeLeaseUpTo { lease, max_keys: 1 },
        3 => Op::RevokeLease(lease),
        4..9 => Op::PutLeased { key, value: value(rng), lease },
        9..12 => {
            let lifetimes = [Lifetime::Forever, Lifetime::For(time), Lifetime::Lease(lease)];
            let (lifetime, delay) = (pick(rng, &lifetimes), pick(rng, &[Duration::ZERO, time]));
            Op::Push { prefix: "b/".into(), value: value(rng), lifetime, delay }
        }
        12..17 => {
            // Under these, a dead letter often finds its name taken.
            let (max_attempts, dead) = (rng.u32(..3), pick(rng, &["a", "a/", "dead/"]).into());
            let dead_letters = rng.bool().then_some(DeadLetters { max_attempts, prefix: dead });
            Op::Claim { prefix, limit: pick(rng, &[1, 1, 3]), hold: time, dead_letters }
        }
        17 => Op::Delete(key),
        _ => Op::ExtendClaim { key, hold: pick(rng, &[Duration::ZERO, time]) },
    }
}

/// Mostly one that exists, and sometimes the id that a grant in the next write would get.
pub(super) fn lease(rng: &mut Rng, store: &Picture) -> Version {
    let newest = store.leases.keys().rev().take(3).copied().collect::<Vec<_>>();
    rng.choice(newest).filter(|_| rng.u8(..10) > 0).unwrap_or(store.version.next())
}

/// A key that one of the next pushes would like to have.
fn next_pushed(rng: &mut Rng, store: &Picture) -> Key {
    key(&format!("b/{:016}-000", store.version.get() + rng.u64(1..4)))
}

fn name(rng: &mut Rng) -> Option<Key> {
    pick(rng, &[None, None, Some("ada"), Some("a name too long to lie inline")]).map(key)
}

fn condition(rng: &mut Rng, store: &Picture, key: &Key) -> Condition {
    let entry = store.keys.get(key).filter(|_| rng.u8(..4) > 0);
    let version = entry.map_or(store.version, |entry| entry.version());
    match rng.u8(..6) {
        0 => Condition::Exists,
        1 => Condition::Absent,
        2 => Condition::Version(version),
        3 => Condition::VersionIn(vec![Version::default(), version]),
        4 => Condition::VersionNotIn(vec![version, Version::MAX]),
        _ => Condition::Value(entry.map_or(Bytes::new(), |entry| entry.value().to_vec().into())),
    }
}

/// Mostly small; some span sectors, and a few outgrow a segment.
pub(super) fn value(rng: &mut Rng) -> Bytes {
    let length = match rng.u8(..60) {
        0..20 => return format!(" {}\n", rng.i8(-3..9)).into(),
        20..48 => rng.usize(..20),
        48..59 => rng.usize(..1500),
        _ => rng.usize(..10_000),
    };
    vec![pick(rng, &[0, b'x', b'y', 0xFF]); length].into()
}
