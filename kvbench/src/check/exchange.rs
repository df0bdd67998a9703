//! A request of the history, sent to a real server.
//!
//! The history knows keys and values as small numbers, which keeps the model's states cheap to copy
//! and compare. This translates them to the API and back.

use std::collections::HashMap;
use std::time::Duration;

use kvctl::wire::{Check, Delay, KeyInfo, Op, OpResult, Problem, ProblemKind, Ttl, Txn};
use kvctl::{ClaimOptions, Client, Error, ListQuery, PutOptions, ScanQuery};
use parking_lot::Mutex;

use super::history::{
    Answer, Condition, LEASE_TTL, LockRequest, QueueRequest, Request, Step, StepResult, Value,
};

/// Long enough to meet a release now and then, and short enough to keep the clients busy.
const LOCK_WAIT: Duration = Duration::from_millis(20);
/// Stands for a value that no client wrote, so that the model refuses it.
const GARBAGE: Value = -1;

#[derive(Default)]
pub(super) struct Translator {
    /// The key of each job that has been claimed. The server chooses it.
    job_keys: Mutex<HashMap<Value, String>>,
}

impl Translator {
    /// Sends one request. A refusal that the model knows is an answer like any other.
    pub(super) fn exchange(
        &self,
        client: &Client,
        group: u64,
        request: &Request,
    ) -> Result<Answer, Error> {
        let names = Names::of(group);
        let result = match *request {
            Request::Lock(request) => send_for_lock(client, &names.key(0), request),
            Request::Queue(request) => self.send_for_queue(client, &(names.0 + "/"), request),
            _ => {
                return send(client, &names, request)
                    .or_else(|error| error.problem().and_then(refusal).ok_or(error));
            }
        };
        result.or_else(|error| match error.problem().map(|problem| problem.kind) {
            Some(ProblemKind::ConditionFailed | ProblemKind::KeyNotFound) => Ok(Answer::Refused),
            Some(ProblemKind::LeaseNotFound) => Ok(Answer::NoLease),
            _ => Err(error),
        })
    }

    fn send_for_queue(
        &self,
        client: &Client,
        prefix: &str,
        request: QueueRequest,
    ) -> Result<Answer, Error> {
        let dead_prefix = format!("dead/{prefix}");
        let key_of = |job| self.job_keys.lock()[&job].clone();
        Ok(match request {
            QueueRequest::Push { job, delay_ms } => {
                let options =
                    PutOptions::default().delay(Delay::new(Duration::from_millis(delay_ms)).ok());
                Answer::Stored { version: client.push_with(prefix, job.to_string(), options)?.1 }
            }
            QueueRequest::Claim { hold_ms, max_attempts } => {
                let options = ClaimOptions::default().hold(Duration::from_millis(hold_ms));
                let (mut jobs, dead) = match max_attempts {
                    None => (client.claim(prefix, options)?, 0),
                    Some(max) => {
                        (client.claim_with_dead_letters(prefix, options, max, &dead_prefix))
                            .map(|claimed| (claimed.keys, claimed.dead.unwrap_or(0)))?
                    }
                };
                match (jobs.pop(), dead) {
                    (None, 0) => Answer::Absent,
                    (None, dead) => Answer::OnlyDead(dead),
                    (Some(taken), dead) => {
                        let (job, attempts) = (value_of(&taken), taken.attempts.unwrap_or(0));
                        self.job_keys.lock().insert(job, taken.key);
                        Answer::Claimed { job, version: taken.version, attempts, dead }
                    }
                }
            }
            QueueRequest::Extend { job, version, hold_ms } => {
                let hold = Duration::from_millis(hold_ms);
                // Only a retry is given no version, and the model refuses 0.
                Answer::Stored {
                    version: client.extend_claim(key_of(job), version, hold)?.unwrap_or(0),
                }
            }
            QueueRequest::Finish { job, version } => delete_if(client, &key_of(job), version)?,
            QueueRequest::List => list_jobs(client, prefix)?,
            QueueRequest::ListDead => list_jobs(client, &dead_prefix)?,
        })
    }
}

fn list_jobs(client: &Client, prefix: &str) -> Result<Answer, Error> {
    // A group never has enough jobs to fill this page.
    let mut query = ListQuery::default();
    (query.prefix, query.values, query.limit) = (prefix.into(), true, Some(1000));
    Ok(Answer::Jobs(client.list(&query)?.keys.iter().map(value_of).collect()))
}

fn send_for_lock(client: &Client, key: &str, request: LockRequest) -> Result<Answer, Error> {
    Ok(match request {
        LockRequest::Grant => {
            let ttl = Ttl::new(LEASE_TTL).expect("a second is a valid time to live");
            Answer::Stored { version: client.lease_grant(ttl)?.id }
        }
        LockRequest::Renew { lease } => client.lease_renew(lease).map(|_| Answer::Done)?,
        LockRequest::Revoke { lease } => {
            if client.lease_revoke(lease)? {
                Answer::Done
            } else {
                Answer::NoLease
            }
        }
        LockRequest::Acquire { lease, wait } => {
            let options = PutOptions::default().condition(kvctl::Condition::Absent);
            let options = options.lease(lease).wait(wait.then_some(LOCK_WAIT));
            Answer::Stored { version: client.put_with(key, "", options)? }
        }
        LockRequest::Release { version } => delete_if(client, key, version)?,
        LockRequest::Holder => (client.get(key)?)
            .map_or(Answer::Absent, |entry| Answer::Held { lease: entry.lease.unwrap_or(0) }),
    })
}

fn delete_if(client: &Client, key: &str, version: u64) -> Result<Answer, Error> {
    Ok(if client.delete_if(key, version)? { Answer::Done } else { Answer::Refused })
}

/// The name of a group's log, which is also what its keys start with.
pub(super) struct Names(String);

impl Names {
    pub(super) fn of(group: u64) -> Self {
        Self(format!("group-{group}"))
    }

    pub(super) fn key(&self, key: usize) -> String {
        format!("{}/{key}", self.0)
    }

    fn check(&self, &(key, condition): &(usize, Condition)) -> Check {
        match condition {
            Condition::Absent => Check::exists(self.key(key), false),
            Condition::Version(version) => Check::version(self.key(key), version),
        }
    }

    fn op(&self, step: &Step) -> Op {
        match *step {
            Step::Get { key } => Op::get(self.key(key)),
            Step::Put { key, value } => Op::put(self.key(key), value.to_string()),
            Step::Delete { key } => Op::delete(self.key(key)),
            Step::DeleteAll => Op::delete_prefix(format!("{}/", self.0)),
            Step::Increment { key } => Op::add(self.key(key), 1),
            Step::Append { seqno, value } => Op::append(&self.0, seqno, value.to_string()),
        }
    }
}

fn send(client: &Client, names: &Names, request: &Request) -> Result<Answer, Error> {
    let log = &names.0;
    Ok(match *request {
        Request::Get { key } => client.get(&names.key(key))?.map_or(Answer::Absent, |entry| {
            Answer::Found { value: number(&entry.value), version: entry.version }
        }),
        Request::Put { key, value, only_if } => {
            let options =
                PutOptions::default().condition(only_if.map(|condition| match condition {
                    Condition::Absent => kvctl::Condition::Absent,
                    Condition::Version(version) => kvctl::Condition::Version(version),
                }));
            Answer::Stored {
                version: client.put_with(&names.key(key), value.to_string(), options)?,
            }
        }
        Request::Delete { key, if_version } => {
            let deleted = match if_version {
                Some(version) => client.delete_if(&names.key(key), version)?,
                None => client.delete(&names.key(key))?,
            };
            if deleted { Answer::Deleted(1) } else { Answer::Absent }
        }
        Request::Txn { ref checks, ref steps } => {
            let checks: Vec<_> = checks.iter().map(|check| names.check(check)).collect();
            let ops: Vec<_> = steps.iter().map(|step| names.op(step)).collect();
            let answer = client.txn(&Txn::new(checks, ops))?;
            let results = answer.results.into_iter().map(step_result).collect();
            Answer::Committed { version: answer.version, results }
        }
        Request::Head => client.log_head(log)?.map_or(Answer::Absent, |head| Answer::Head {
            seqno: head.seqno,
            value: number(head.value.as_bytes()),
        }),
        Request::Scan => {
            // A group never has enough appends to fill this page.
            let mut query = ScanQuery::default();
            query.limit = Some(1000);
            let page = client.log_scan(log, &query)?;
            let entries = page.entries.iter().map(|it| (it.seqno, number(it.value.as_bytes())));
            Answer::Entries { first: page.first, entries: entries.collect() }
        }
        Request::Append { seqno, value } => {
            client.log_append(log, seqno, value.to_string()).map(|()| Answer::Appended)?
        }
        Request::Truncate { below } => Answer::Deleted(client.log_truncate(log, below)?),
        Request::Lock(_) | Request::Queue(_) => unreachable!("these are sent apart"),
    })
}

fn refusal(problem: &Problem) -> Option<Answer> {
    Some(match (problem.kind, problem.check) {
        (ProblemKind::ConditionFailed, Some(check)) => Answer::CheckFailed { check },
        (ProblemKind::ConditionFailed, None) => {
            Answer::ConditionFailed { version: problem.current_version? }
        }
        (ProblemKind::ExpectationMismatch | ProblemKind::TruncatePastHead, _) => {
            Answer::Conflict { head: problem.head? }
        }
        (ProblemKind::LogNotFound, _) => Answer::Absent,
        _ => return None,
    })
}

fn step_result(result: Option<OpResult>) -> StepResult {
    match result {
        None => StepResult::Value(None),
        Some(OpResult::Got(found)) => StepResult::Value(Some(value_of(&found))),
        Some(OpResult::Added { value, .. }) => StepResult::Value(Some(number(value.as_bytes()))),
        Some(OpResult::Put { created, .. }) => StepResult::Created(created),
        Some(OpResult::Deleted { deleted, .. }) => StepResult::Deleted(deleted),
        Some(OpResult::Appended { .. }) => StepResult::Appended,
        Some(_) => StepResult::Value(Some(GARBAGE)),
    }
}

fn value_of(key: &KeyInfo) -> Value {
    key.value.as_ref().map_or(GARBAGE, |value| number(value.as_bytes()))
}

pub(super) fn number(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).ok().and_then(|text| text.parse().ok()).unwrap_or(GARBAGE)
}
