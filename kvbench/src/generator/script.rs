//! What each client asks for next, whatever the protocol.
//!
//! Keys are random so that no cache hides the cost of finding one. Each client has logs of its
//! own, so an append is refused only after an answer was lost.

use super::plan::{APPENDS_PER_TRUNCATION, KEY_DIGITS, LOGS, PUTS_PER_TXN, Plan, Workload};

/// The most that one transaction of a fill holds.
const FILL_BYTES: usize = 1 << 20;
const FILL_PUTS: usize = kvctl::wire::MAX_TXN_ITEMS;

/// One operation: what is timed as a whole.
#[derive(Debug, PartialEq)]
pub(super) enum Operation<'a> {
    Put(&'a str),
    Get(&'a str),
    PutThenGet(&'a str),
    Txn(&'a [String]),
    Append { log: String, seqno: u64 },
    Truncate { log: String, below: u64 },
    Claim,
    Update(&'a str),
}

/// One client's sequence of operations.
pub(super) struct Script {
    client: u64,
    random: fastrand::Rng,
    /// How many keys, transactions of a fill, or appends it has handed out.
    count: u64,
    /// The keys of the current operation. The strings are reused.
    keys: Vec<String>,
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
            keys: Vec::new(),
            next_seqnos: vec![0; logs as usize],
            last_log: None,
        }
    }

    /// The next operation. Only a fill ever runs out.
    pub(super) fn next(&mut self, plan: &Plan) -> Option<Operation<'_>> {
        Some(match plan.workload {
            Workload::Mixed if self.random.bool() => Operation::Get(&self.pick(plan, 1)[0]),
            Workload::Put | Workload::Mixed => Operation::Put(&self.pick(plan, 1)[0]),
            Workload::Get | Workload::SerializableGet => Operation::Get(&self.pick(plan, 1)[0]),
            Workload::WriteRead => Operation::PutThenGet(&self.pick(plan, 1)[0]),
            Workload::Txn => Operation::Txn(self.pick(plan, PUTS_PER_TXN)),
            Workload::Cas => self.log_operation(),
            Workload::Fill => Operation::Txn(self.next_to_fill(plan)?),
            Workload::Claim => Operation::Claim,
            Workload::Update => {
                if self.keys.is_empty() {
                    self.keys.push(format!("{}/{:04}", plan.folder(self.client), self.client));
                }
                Operation::Update(&self.keys[0])
            }
        })
    }

    /// Notes where the log of the last append stands: after a success, or as a refusal tells.
    pub(super) fn learn_head(&mut self, head: Option<u64>) {
        if let Some(log) = self.last_log {
            self.next_seqnos[log] = head.map_or(0, |head| head.saturating_add(1));
        }
    }

    fn pick(&mut self, plan: &Plan, count: usize) -> &[String] {
        self.keys.resize(count, String::new());
        for key in &mut self.keys {
            match plan.keys {
                Some(keys) => set_key(key, plan, self.random.u64(..keys)),
                None => *key = format!("key-{:03}-{:06}", self.client, self.count),
            }
            self.count += 1;
        }
        &self.keys
    }

    fn log_operation(&mut self) -> Operation<'static> {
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

    /// The clients of a fill take ranges of keys in turn.
    fn next_to_fill(&mut self, plan: &Plan) -> Option<&[String]> {
        let puts = (FILL_BYTES / plan.value_bytes.unwrap_or(1).max(1)).clamp(1, FILL_PUTS) as u64;
        let start = (self.count * u64::from(plan.clients) + self.client) * puts;
        let left = plan.keys?.checked_sub(start).filter(|&left| left > 0)?;
        self.count += 1;
        self.keys.resize(left.min(puts) as usize, String::new());
        self.keys.iter_mut().zip(start..).for_each(|(key, number)| set_key(key, plan, number));
        Some(&self.keys)
    }
}

fn set_key(key: &mut String, plan: &Plan, number: u64) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number);
    key.clone_from(&plan.key_prefix);
    key.extend(std::iter::repeat_n('0', KEY_DIGITS.saturating_sub(digits.len())));
    key.push_str(digits);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generator::plan::Pace;

    fn plan(workload: Workload, clients: u32, keys: Option<u64>) -> Plan {
        Plan { keys, ..Plan::new(workload, clients, Pace::Each(1)) }
    }

    #[test]
    fn without_a_key_count_each_write_has_a_key_of_its_own() {
        let plan = plan(Workload::Put, 8, None);
        let mut script = Script::new(&plan, 7);
        assert_eq!(script.next(&plan), Some(Operation::Put("key-007-000000")));
        assert_eq!(script.next(&plan), Some(Operation::Put("key-007-000001")));
    }

    #[test]
    fn a_fill_stores_every_key_once() {
        let plan = Plan { key_prefix: "a/".into(), ..plan(Workload::Fill, 3, Some(4321)) };
        let mut stored = Vec::new();
        for client in 0..3 {
            let mut script = Script::new(&plan, client);
            while let Some(Operation::Txn(keys)) = script.next(&plan) {
                stored.extend_from_slice(keys);
            }
        }
        stored.sort();
        assert_eq!(stored, (0..4321).map(|n| format!("a/{n:012}")).collect::<Vec<_>>());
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
