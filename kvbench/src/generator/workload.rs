//! What each client asks for next.

use clap::ValueEnum;
use serde::Serialize;

use super::Plan;

/// How many puts make a transaction of [`Workload::Txn`].
pub(crate) const PUTS_PER_TXN: u64 = 100;
/// A log is truncated after one append in this many.
pub(crate) const APPENDS_PER_TRUNCATION: u64 = 64;
/// How many logs [`Workload::Cas`] extends unless it is told.
pub(crate) const LOGS: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// One PUT
    Put,
    /// One GET; the keys are stored first
    Get,
    /// A PUT or a GET, half and half; the keys are stored first
    Mixed,
    /// A PUT, then a GET that must see it
    WriteRead,
    /// A transaction of 100 puts
    Txn,
    /// An append to one of many logs, and now and then a truncation
    Cas,
    /// Stores every key once, in large transactions.
    #[value(skip)]
    Fill,
}

/// One operation: what is timed as a whole.
#[derive(Debug, PartialEq)]
pub(super) enum Operation {
    Put(String),
    Get(String),
    PutThenGet(String),
    Txn(Vec<String>),
    Append { log: String, seqno: u64 },
    Truncate { log: String, below: u64 },
}

/// One client's sequence of operations.
pub(super) struct Script {
    client: u64,
    random: fastrand::Rng,
    /// How many keys, transactions of a fill, or appends it has handed out.
    count: u64,
    /// What the names of this client's logs start with. No other client or run shares it.
    log_prefix: String,
    /// The next number of each of its logs.
    next_seqnos: Vec<u64>,
    last_log: Option<usize>,
}

impl Script {
    pub(super) fn new(plan: &Plan, client: u32) -> Self {
        let mut random = fastrand::Rng::new();
        let logs = match plan.workload {
            Workload::Cas => plan.keys.unwrap_or(LOGS).div_ceil(plan.clients.into()),
            _ => 0,
        };
        Self {
            client: client.into(),
            log_prefix: format!("cas-{:012x}", random.u64(..1 << 48)),
            random,
            count: 0,
            next_seqnos: vec![0; logs as usize],
            last_log: None,
        }
    }

    /// The next operation. Only a fill ever runs out.
    pub(super) fn next(&mut self, plan: &Plan) -> Option<Operation> {
        Some(match plan.workload {
            Workload::Mixed if self.random.bool() => Operation::Get(self.key(plan)),
            Workload::Put | Workload::Mixed => Operation::Put(self.key(plan)),
            Workload::Get => Operation::Get(self.key(plan)),
            Workload::WriteRead => Operation::PutThenGet(self.key(plan)),
            Workload::Txn => Operation::Txn((0..PUTS_PER_TXN).map(|_| self.key(plan)).collect()),
            Workload::Cas => self.log_operation(),
            Workload::Fill => self.fill(plan)?,
        })
    }

    /// Notes where the log of the last append stands: after a success, or as a refusal tells.
    pub(super) fn learn_head(&mut self, head: Option<u64>) {
        if let Some(log) = self.last_log {
            self.next_seqnos[log] = head.map_or(0, |head| head.saturating_add(1));
        }
    }

    fn key(&mut self, plan: &Plan) -> String {
        self.count += 1;
        match plan.keys {
            Some(keys) => numbered_key(self.random.u64(..keys)),
            None => format!("key-{:03}-{:06}", self.client, self.count - 1),
        }
    }

    fn log_operation(&mut self) -> Operation {
        if let Some(log) = self.last_log.take()
            && let Some(head) = self.next_seqnos[log].checked_sub(1)
            && self.random.u64(..APPENDS_PER_TRUNCATION) == 0
        {
            return Operation::Truncate { log: format!("{}-{log}", self.log_prefix), below: head };
        }
        let log = self.count as usize % self.next_seqnos.len();
        self.count += 1;
        self.last_log = Some(log);
        Operation::Append {
            log: format!("{}-{log}", self.log_prefix),
            seqno: self.next_seqnos[log],
        }
    }

    fn fill(&mut self, plan: &Plan) -> Option<Operation> {
        let per_txn = ((1 << 20) / plan.value_bytes.unwrap_or(1).max(1)).clamp(1, 1000) as u64;
        let start = (self.count * u64::from(plan.clients) + self.client) * per_txn;
        let end = plan.keys?.min(start + per_txn);
        self.count += 1;
        (start < end).then(|| Operation::Txn((start..end).map(numbered_key).collect()))
    }
}

/// The 12-byte form that `valkey-benchmark` gives its keys too.
fn numbered_key(number: u64) -> String {
    format!("{number:012}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generator::Pace;

    fn plan(workload: Workload, clients: u32, keys: Option<u64>) -> Plan {
        Plan { keys, ..Plan::new(workload, clients, Pace::Each(1)) }
    }

    #[test]
    fn without_a_key_count_each_write_has_a_key_of_its_own() {
        let plan = plan(Workload::Put, 8, None);
        let mut script = Script::new(&plan, 7);
        assert_eq!(script.next(&plan), Some(Operation::Put("key-007-000000".into())));
        assert_eq!(script.next(&plan), Some(Operation::Put("key-007-000001".into())));
    }

    #[test]
    fn a_fill_stores_every_key_once() {
        let plan = plan(Workload::Fill, 3, Some(4321));
        let mut stored = Vec::new();
        for client in 0..3 {
            let mut script = Script::new(&plan, client);
            while let Some(Operation::Txn(keys)) = script.next(&plan) {
                stored.extend(keys);
            }
        }
        stored.sort();
        assert_eq!(stored, (0..4321).map(numbered_key).collect::<Vec<_>>());
    }

    #[test]
    fn a_log_is_extended_in_order_and_truncated_at_its_head() {
        let plan = plan(Workload::Cas, 1, Some(1));
        let mut script = Script::new(&plan, 0);
        script.random.seed(1);
        let (mut next, mut truncations) = (0, 0);
        for _ in 0..1000 {
            match script.next(&plan).unwrap() {
                Operation::Append { seqno, .. } => {
                    assert_eq!(seqno, next);
                    script.learn_head(Some(seqno));
                    next += 1;
                }
                Operation::Truncate { below, .. } => {
                    assert_eq!(below, next - 1);
                    truncations += 1;
                }
                other => panic!("{other:?}"),
            }
        }
        assert!(truncations > 0);
    }
}
