//! Random requests that often collide.
//!
//! Faults show only where requests race, so a few clients at a time share a group. A group is retired
//! after about 1,000 requests, which bounds the cost of searching its history. Locks and queues get
//! theirs more slowly, so that leases and claims have the time to end.

use std::collections::HashMap;

use fastrand::Rng;

use super::contention::{Contenders, Workers};
use super::history::{
    Answer, Condition, KEYS_PER_GROUP, LockRequest, QueueRequest, Request, Step, Value,
};

/// The search costs time and memory in the square of this.
const REQUESTS_PER_GROUP: u64 = 1000;
/// It costs exponentially in this.
const CLIENTS_PER_GROUP: u32 = 4;
/// One request in this many is for a lock, and as many are for a queue.
const SLOW_SHARE: u64 = 8;

/// The source of all clients' requests. It remembers the last versions and heads that any of them
/// saw, so that conditions often hold and several clients race for the same one.
pub(super) struct Script {
    random: Rng,
    /// How many groups are in use at a time.
    lanes: u64,
    issued: u64,
    seen: HashMap<u64, Seen>,
    locks: HashMap<u64, Contenders>,
    queues: HashMap<u64, Workers>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    versions: [Option<u64>; KEYS_PER_GROUP],
    next_seqno: u64,
}

impl Script {
    pub(super) fn new(seed: u64, clients: u32) -> Self {
        let lanes = clients.div_ceil(CLIENTS_PER_GROUP).into();
        let (seen, locks, queues) = Default::default();
        Self { random: Rng::with_seed(seed), lanes, issued: 0, seen, locks, queues }
    }

    /// The next request, and its group.
    pub(super) fn next(&mut self, now_ns: i64) -> (u64, Request) {
        self.issued += 1;
        // Far enough apart that no run of increments turns one write's value into another's.
        let value = (self.issued * 10 * REQUESTS_PER_GROUP) as Value;
        match self.random.u64(..SLOW_SHARE) {
            0 => {
                let group = self.pick_group(1, SLOW_SHARE);
                let contenders = self.locks.entry(group).or_default();
                (group, Request::Lock(contenders.next(&mut self.random, now_ns)))
            }
            1 => {
                let group = self.pick_group(2, SLOW_SHARE);
                let workers = self.queues.entry(group).or_default();
                (group, Request::Queue(workers.next(&mut self.random, value)))
            }
            _ => self.keys_or_log(value),
        }
    }

    /// One of the groups in use of this kind, which gets one request in `share`. The last digit of
    /// a group's number is its kind.
    fn pick_group(&mut self, kind: u64, share: u64) -> u64 {
        let era = self.issued / (REQUESTS_PER_GROUP * self.lanes * share);
        (era * self.lanes + self.random.u64(..self.lanes)) * 10 + kind
    }

    fn keys_or_log(&mut self, value: Value) -> (u64, Request) {
        let group = self.pick_group(0, 1);
        let seen = *self.seen.entry(group).or_default();
        let key = self.random.usize(..KEYS_PER_GROUP);
        let request = match self.random.u8(..100) {
            0..22 => Request::Get { key },
            22..34 => Request::Put { key, value, only_if: None },
            34..48 => Request::Put { key, value, only_if: Some(seen.condition(key)) },
            48..51 => Request::Delete { key, if_version: None },
            51..54 => Request::Delete { key, if_version: seen.versions[key] },
            54..72 => self.transaction(&seen, key, value),
            72..77 => Request::Head,
            77..81 => Request::Scan,
            81..94 => Request::Append { seqno: seen.next_seqno, value },
            // A writer that is far behind, perhaps behind a truncation.
            94..96 => Request::Append { seqno: self.random.u64(..=seen.next_seqno), value },
            _ => Request::Truncate { below: seen.next_seqno.saturating_sub(self.random.u64(..5)) },
        };
        (group, request)
    }

    fn transaction(&mut self, seen: &Seen, last_key: usize, value: Value) -> Request {
        let checked = (0..KEYS_PER_GROUP).filter(|_| self.random.u8(..6) == 0);
        let checks = checked.map(|key| (key, seen.condition(key))).collect();
        let mut steps = Vec::new();
        if self.random.u8(..20) == 0 {
            steps.push(Step::DeleteAll);
        }
        steps.extend((0..KEYS_PER_GROUP).filter_map(|key| match self.random.u8(..10) {
            0..3 => Some(Step::Get { key }),
            3..6 => Some(Step::Put { key, value }),
            6 => Some(Step::Increment { key }),
            7 => Some(Step::Delete { key }),
            _ => None,
        }));
        if self.random.u8(..4) == 0 {
            steps.push(Step::Append { seqno: seen.next_seqno, value });
        }
        steps.push(Step::Get { key: last_key });
        Request::Txn { checks, steps }
    }

    /// Takes note of an answer, which must have been timed already.
    pub(super) fn learn(&mut self, group: u64, request: &Request, answer: &Answer) {
        let seen = match *request {
            Request::Lock(it) => return self.locks.entry(group).or_default().learn(it, answer),
            Request::Queue(it) => return self.queues.entry(group).or_default().learn(it, answer),
            _ => self.seen.entry(group).or_default(),
        };
        match (request.key(), answer) {
            (Some(key), &Answer::Found { version, .. } | &Answer::Stored { version }) => {
                seen.versions[key] = Some(version);
            }
            (Some(key), &Answer::ConditionFailed { version }) => seen.versions[key] = version,
            (Some(key), Answer::Absent | Answer::Deleted(_)) => seen.versions[key] = None,
            (_, &Answer::Head { seqno, .. }) => seen.next_seqno = seqno + 1,
            (_, &Answer::Conflict { head }) => seen.next_seqno = head.map_or(0, |head| head + 1),
            _ => {}
        }
        if let (&Request::Append { seqno, .. }, Answer::Appended) = (request, answer) {
            seen.next_seqno = seqno + 1;
        }
    }

    /// Reads of all that any group holds.
    pub(super) fn audit(&self) -> Vec<(u64, Request)> {
        let reads = || (0..KEYS_PER_GROUP).map(|key| Request::Get { key }).chain([Request::Scan]);
        let keys = self.seen.keys().flat_map(|&group| reads().map(move |read| (group, read)));
        let locks = self.locks.keys().map(|&group| (group, Request::Lock(LockRequest::Holder)));
        let lists = [QueueRequest::List, QueueRequest::ListDead];
        let queues =
            self.queues.keys().flat_map(|&group| lists.map(|it| (group, Request::Queue(it))));
        keys.chain(locks).chain(queues).collect()
    }
}

impl Seen {
    fn condition(&self, key: usize) -> Condition {
        self.versions[key].map_or(Condition::Absent, Condition::Version)
    }
}
