//! Writing a rollback's steps, many in each transaction so that they share a sync.
//!
//! Each key has a check that it is still as the plan found it, so nobody's later write is lost. A
//! Terraform state has another, that its lock is free. A transaction that fails a check, or is too large
//! for the server or a proxy, is split in half. That ends in single steps, which are skipped if they fail.

use std::mem;

use crate::wire::{Check, MAX_TXN_ITEMS, Op, ProblemKind, Txn};
use crate::{Client, Condition, Error, PutOptions};

use super::plan::{Action, Reason, Step};
use super::report::Report;
use crate::cli::failure::Result;
use crate::cli::when::ttl_until;

const BATCH_BYTES: usize = 1 << 20;

pub(super) struct Writer<'a> {
    client: &'a Client,
    report: &'a mut Report,
    batch: Vec<Step>,
    batch_bytes: usize,
    batch_checks: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(client: &'a Client, report: &'a mut Report) -> Self {
        Self { client, report, batch: Vec::new(), batch_bytes: 0, batch_checks: 0 }
    }

    pub(super) fn push(&mut self, step: Step) -> Result {
        if let Action::Put { value, .. } = &step.action {
            self.batch_bytes += value.as_bytes().len();
        }
        self.batch_checks += 1 + usize::from(step.lock.is_some());
        self.batch.push(step);
        // The next step may have two checks.
        if self.batch_checks + 2 > MAX_TXN_ITEMS || self.batch_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result {
        let batch = mem::take(&mut self.batch);
        (self.batch_bytes, self.batch_checks) = (0, 0);
        Ok(self.store(&batch)?)
    }

    fn store(&mut self, steps: &[Step]) -> Result<(), Error> {
        use ProblemKind::{ConditionFailed, TooLarge};
        match (self.write(steps), steps) {
            (Ok(()), _) => steps.iter().for_each(|step| self.report.add(step)),
            (Err(error), [Step { key, .. }]) if error.is(ConditionFailed) => {
                let is_locked = error.problem().is_some_and(|problem| problem.check == Some(1));
                let reason = if is_locked { Reason::Locked } else { Reason::Changed };
                self.report.add(&Step::skip(key.clone(), reason));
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
        let (mut checks, ops): (Vec<_>, Vec<_>) = steps.iter().filter_map(checked_op).unzip();
        if ops.is_empty() {
            return Ok(());
        }
        let writes = steps.iter().filter(|step| !matches!(step.action, Action::Skip(_)));
        checks.extend(writes.filter_map(|step| Some(Check::exists(step.lock.as_ref()?, false))));
        match (self.client.txn(&Txn::new(checks, ops)), steps) {
            // JSON can make a value too large that fits as it is.
            (Err(error), [Step { key, action: Action::Put { value, deadline, over }, .. }])
                if error.is(ProblemKind::TooLarge) && key.as_plain().is_some() =>
            {
                let condition = over.map_or(Condition::Absent, Condition::Version);
                let options = PutOptions::default().condition(condition);
                self.client
                    .put_with(
                        &key.to_string(),
                        value.as_bytes(),
                        options.ttl(deadline.map(ttl_until)),
                    )
                    .map(drop)
            }
            (answer, _) => answer.map(drop),
        }
    }
}

fn checked_op(Step { key, action, .. }: &Step) -> Option<(Check, Op)> {
    match action {
        Action::Put { value, deadline, over } => {
            let check = over.map_or_else(
                || Check::exists(key.clone(), false),
                |it| Check::version(key.clone(), it),
            );
            let mut put = Op::put(key.clone(), value.as_bytes());
            put.ttl = deadline.map(|deadline| Some(ttl_until(deadline)));
            Some((check, put))
        }
        Action::Delete { version } => {
            Some((Check::version(key.clone(), *version), Op::delete(key.clone())))
        }
        Action::Skip(_) => None,
    }
}
