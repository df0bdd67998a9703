//! Writing a rollback's steps, many in each transaction so that they share a sync.
//!
//! Each key has a check that it is still as the plan found it, so nobody's later write is lost. A
//! transaction that fails a check, or is too large for the server or a proxy, is split in half. The
//! halves of that end in single steps, of which those that fail are skipped.

use std::mem;

use kvctl::wire::{Check, MAX_TXN_ITEMS, Op, ProblemKind, Txn};
use kvctl::{Client, Condition, Error, PutOptions};

use super::plan::{Action, Reason, Step};
use super::report::Report;
use crate::failure::Result;
use crate::when::ttl_until;

const BATCH_BYTES: usize = 1 << 20;

pub(super) struct Writer<'a> {
    client: &'a Client,
    report: &'a mut Report,
    batch: Vec<Step>,
    batch_bytes: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(client: &'a Client, report: &'a mut Report) -> Self {
        Self { client, report, batch: Vec::new(), batch_bytes: 0 }
    }

    pub(super) fn push(&mut self, step: Step) -> Result {
        if let Action::Put { value, .. } = &step.action {
            self.batch_bytes += value.as_bytes().len();
        }
        self.batch.push(step);
        if self.batch.len() >= MAX_TXN_ITEMS || self.batch_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result {
        let batch = mem::take(&mut self.batch);
        self.batch_bytes = 0;
        Ok(self.store(&batch)?)
    }

    fn store(&mut self, steps: &[Step]) -> Result<(), Error> {
        use ProblemKind::{ConditionFailed, TooLarge};
        match (self.write(steps), steps) {
            (Ok(()), _) => steps.iter().for_each(|step| self.report.add(step)),
            (Err(error), [Step { key, .. }]) if error.is(ConditionFailed) => {
                self.report.add(&Step { key: key.clone(), action: Action::Skip(Reason::Changed) });
            }
            (Err(error), [_, _, ..]) if error.is(ConditionFailed) || error.is(TooLarge) => {
                let (front, back) = steps.split_at(steps.len() / 2);
                self.store(front)?;
                self.store(back)?;
            }
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }

    fn write(&self, steps: &[Step]) -> Result<(), Error> {
        // One value alone goes as it is, since JSON could make it too large.
        if let [Step { key, action: Action::Put { value, deadline, over } }] = steps {
            let condition = over.map_or(Condition::Absent, Condition::Version);
            let options = PutOptions::default().condition(condition).ttl(deadline.map(ttl_until));
            return self.client.put_with(key, value.as_bytes(), options).map(drop);
        }
        let (checks, ops): (Vec<_>, Vec<_>) = steps.iter().filter_map(checked_op).unzip();
        if ops.is_empty() { Ok(()) } else { self.client.txn(&Txn::new(checks, ops)).map(drop) }
    }
}

fn checked_op(Step { key, action }: &Step) -> Option<(Check, Op)> {
    match action {
        Action::Put { value, deadline, over } => {
            let check =
                over.map_or_else(|| Check::exists(key, false), |it| Check::version(key, it));
            let mut put = Op::put(key, value.as_bytes());
            put.ttl = deadline.map(|deadline| Some(ttl_until(deadline)));
            Some((check, put))
        }
        Action::Delete { version } => Some((Check::version(key, *version), Op::delete(key))),
        Action::Skip(_) => None,
    }
}
