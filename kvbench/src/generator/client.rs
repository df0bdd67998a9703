//! One client: a script, and the connection over which its operations go one at a time.
//!
//! Only a success counts as done. From our own server it must also carry a version, and a read
//! after a write must show that write.

use std::time::{Duration, Instant};

use kvctl::wire::{Claimed, Problem};
use serde::Deserialize;

use super::answer::Answer;
use super::connection::Connection;
use super::endpoint::Protocol;
use super::grpc::{self, TxnResponse};
use super::run::Run;
use super::script::{Operation, Script};

/// Well within the time after which the server closes an idle connection.
const MAX_IDLE: Duration = Duration::from_secs(30);

pub(super) struct Client {
    script: Script,
    connection: Connection,
    last_used: Instant,
    /// The revision of the key that it updates, as far as it knows.
    revision: i64,
}

enum Failure {
    /// An answer that is not 2xx.
    Refused(u16, Option<Box<Problem>>),
    /// A 2xx answer that cannot be right.
    Wrong(&'static str),
    Unanswered(String),
}

/// The one member of a transaction's answer that matters here.
#[derive(Deserialize)]
struct Committed {
    version: u64,
}

impl Client {
    pub(super) fn new(run: &Run, number: u32) -> Self {
        let script = Script::new(&run.plan, number);
        Self { script, connection: Connection::default(), last_used: Instant::now(), revision: 0 }
    }

    pub(super) fn share_connection_of(&mut self, other: &Self) {
        self.connection = other.connection.share();
    }

    /// Connects ahead of the first request. False if that failed, which ends the run.
    pub(super) async fn connect(&mut self, run: &Run) -> bool {
        self.connection.open(run).await.is_ok()
    }

    /// Does the next operation and counts it, timed from `due`. False if there is none left.
    pub(super) async fn step(&mut self, run: &Run, due: Instant) -> bool {
        let Some(operation) = self.script.next(&run.plan) else { return false };
        let connection = &mut self.connection;
        if due.saturating_duration_since(self.last_used) > MAX_IDLE {
            connection.close();
        }
        run.in_flight.update(|count| count + 1);
        let result = match operation {
            Operation::Put(key) => put(run, connection, key).await.map(drop),
            Operation::Get(key) => get(run, connection, key, 0).await,
            Operation::PutThenGet(key) => match put(run, connection, key).await {
                Ok(version) => get(run, connection, key, version).await,
                Err(failure) => Err(failure),
            },
            Operation::Txn(keys) => txn(run, connection, keys).await,
            Operation::Append { log, seqno } => self.append(run, &log, seqno).await,
            Operation::Truncate { log, below } => {
                run.requests.truncate(&mut connection.request, &log, below);
                send(run, connection).await.map(|_| run.tally.borrow_mut().writes += 1)
            }
            Operation::Claim => claim_and_delete(run, connection).await,
            Operation::Update(key) => update(run, connection, key, &mut self.revision).await,
        };
        run.in_flight.update(|count| count - 1);
        self.last_used = Instant::now();

        let mut tally = run.tally.borrow_mut();
        match &result {
            Ok(()) => tally.succeed(self.last_used - due),
            Err(Failure::Refused(status, problem)) => {
                let detail = problem.as_ref().map_or("no reason given", |problem| &problem.detail);
                tally.fail(&format!("status {status}"), detail, 1);
            }
            Err(Failure::Wrong(detail)) => tally.fail("wrong answer", detail, 1),
            Err(Failure::Unanswered(detail)) => tally.fail("no answer", detail, 1),
        }
        true
    }

    async fn append(&mut self, run: &Run, log: &str, seqno: u64) -> Result<(), Failure> {
        run.requests.append(&mut self.connection.request, log, seqno);
        let result = send(run, &mut self.connection).await;
        if result.is_ok() {
            self.script.learn_head(Some(seqno));
            run.tally.borrow_mut().writes += 1;
        } else if let Err(Failure::Refused(_, Some(problem))) = &result
            && let Some(head) = problem.head
        {
            self.script.learn_head(head);
        }
        result.map(drop)
    }
}

async fn put(run: &Run, connection: &mut Connection, key: &str) -> Result<u64, Failure> {
    run.requests.put(&mut connection.request, key);
    let answer = send(run, connection).await?;
    let version = version(run, answer.version, "a PUT's answer has no version")?;
    run.acknowledge(key, version);
    Ok(version)
}

async fn get(run: &Run, connection: &mut Connection, key: &str, min: u64) -> Result<(), Failure> {
    run.requests.get(&mut connection.request, key);
    let answer = send(run, connection).await?;
    // A missing key is no error in gRPC, and its answer is shorter than any value here.
    if run.endpoint.protocol == Protocol::Grpc && Some(answer.body.len()) < run.plan.value_bytes {
        return Err(Failure::Wrong("a get found no value"));
    }
    let fresh = answer.version.filter(|&version| version >= min);
    version(run, fresh, "a GET did not show the last acknowledged version")?;
    run.tally.borrow_mut().reads += 1;
    Ok(())
}

async fn txn(run: &Run, connection: &mut Connection, keys: &[String]) -> Result<(), Failure> {
    run.requests.txn(&mut connection.request, keys);
    let answer = send(run, connection).await?;
    let committed = serde_json::from_slice(&answer.body).ok().map(|it: Committed| it.version);
    let version = version(run, committed, "a transaction's answer has no version")?;
    keys.iter().for_each(|key| run.acknowledge(key, version));
    Ok(())
}

async fn claim_and_delete(run: &Run, connection: &mut Connection) -> Result<(), Failure> {
    run.requests.claim(&mut connection.request, &run.plan.key_prefix);
    let answer = send(run, connection).await?;
    let job = serde_json::from_slice(&answer.body).ok().and_then(|mut it: Claimed| it.keys.pop());
    let job = job.ok_or(Failure::Wrong("a claim took no job"))?;
    run.requests.delete_if(&mut connection.request, &job.key, job.version);
    send(run, connection).await.map(|_| run.tally.borrow_mut().writes += 2)
}

/// A client's first try finds the key as an earlier run left it, and only learns its revision.
async fn update(
    run: &Run,
    connection: &mut Connection,
    key: &str,
    revision: &mut i64,
) -> Result<(), Failure> {
    for _ in 0..2 {
        run.requests.update(&mut connection.request, key, *revision);
        let answer = send(run, connection).await?;
        let Ok(answer) = grpc::decode::<TxnResponse>(&answer.body) else { break };
        *revision = grpc::revision_after(&answer).unwrap_or_default();
        if answer.succeeded {
            run.acknowledge(key, 0);
            return Ok(());
        }
    }
    Err(Failure::Wrong("an update at the key's own revision did not succeed"))
}

/// Insists on a version from a server that has them. For any other it is 0.
fn version(run: &Run, found: Option<u64>, missing: &'static str) -> Result<u64, Failure> {
    match run.endpoint.protocol {
        Protocol::Kv => found.ok_or(Failure::Wrong(missing)),
        Protocol::Resp | Protocol::Grpc => Ok(0),
    }
}

async fn send(run: &Run, connection: &mut Connection) -> Result<Answer, Failure> {
    let answer = connection.exchange(run).await;
    let answer = answer.map_err(|error| Failure::Unanswered(error.to_string()))?;
    match answer.status {
        200..300 => Ok(answer),
        status => Err(Failure::Refused(status, serde_json::from_slice(&answer.body).ok())),
    }
}
