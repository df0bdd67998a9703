//! One client: a connection, and the operations that go over it one at a time.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use kvctl::acked;
use kvctl::wire::Problem;
use serde::Deserialize;
use tokio::time::timeout;

use super::Run;
use super::connection::{Answer, Connection};
use super::tally::{Ending, Timing};
use super::workload::{Operation, Script};

/// A server that says nothing for this long ends the run.
const PATIENCE: Duration = Duration::from_secs(30);
/// Well within the time after which the server closes an idle connection.
const MAX_IDLE: Duration = Duration::from_secs(30);

pub(super) struct Client {
    script: Script,
    connection: Option<Connection>,
    last_used: Instant,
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
        Self { script: Script::new(&run.plan, number), connection: None, last_used: Instant::now() }
    }

    /// Makes sure of a connection. If there is none to be had, that ends the run.
    pub(super) async fn connect(&mut self, run: &Run) -> Option<&mut Connection> {
        if self.connection.is_none() {
            let opened = timeout(PATIENCE, Connection::open(&run.endpoint)).await;
            match opened.unwrap_or_else(|late| Err(late.into())) {
                Ok(connection) => self.connection = Some(connection),
                Err(error) => run.cut_short(format!(
                    "cannot reach the server at {}: {error}",
                    run.endpoint.client.server()
                )),
            }
        }
        self.connection.as_mut()
    }

    /// Does the next operation and counts it, timed from `due`. False if there is none left.
    pub(super) async fn step(&mut self, run: &Run, due: Instant) -> bool {
        let Some(operation) = self.script.next(&run.plan) else { return false };
        if due.saturating_duration_since(self.last_used) > MAX_IDLE {
            self.connection = None;
        }
        run.in_flight.update(|count| count + 1);
        let result = timeout(PATIENCE, self.perform(run, operation)).await.unwrap_or_else(|_| {
            let why = format!("the server gave no answer for {PATIENCE:?}");
            run.cut_short(why.clone());
            Err(Failure::Unanswered(why))
        });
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
        if run.plan.trace {
            let ending = match result {
                Ok(()) => Ending::Done,
                Err(Failure::Refused(503, _)) => Ending::Shed,
                Err(_) => Ending::Failed,
            };
            let start = run.start.get();
            tally.trace.push(Timing { due: due - start, end: self.last_used - start, ending });
        }
        true
    }

    async fn perform(&mut self, run: &Run, operation: Operation) -> Result<(), Failure> {
        match operation {
            Operation::Put(key) => self.put(run, &key).await.map(drop),
            Operation::Get(key) => self.get(run, &key, 0).await,
            Operation::PutThenGet(key) => {
                let version = self.put(run, &key).await?;
                self.get(run, &key, version).await
            }
            Operation::Txn(keys) => self.txn(run, &keys).await,
            Operation::Append { log, seqno } => self.append(run, &log, seqno).await,
            Operation::Truncate { log, below } => {
                self.send(run, "DELETE", &format!("/v1/logs/{log}/entries?below={below}"), "")
                    .await?;
                run.tally.borrow_mut().writes += 1;
                Ok(())
            }
        }
    }

    async fn put(&mut self, run: &Run, key: &str) -> Result<u64, Failure> {
        let answer = self.send(run, "PUT", &format!("/v1/keys/{key}"), &value(run, key)).await?;
        let version = answer.version.ok_or(Failure::Wrong("a PUT's answer has no version"))?;
        run.acknowledge(key, version);
        Ok(version)
    }

    async fn get(&mut self, run: &Run, key: &str, written: u64) -> Result<(), Failure> {
        let answer = self.send(run, "GET", &format!("/v1/keys/{key}"), "").await?;
        if answer.version < Some(written) {
            return Err(Failure::Wrong("a GET did not show the last acknowledged version"));
        }
        run.tally.borrow_mut().reads += 1;
        Ok(())
    }

    async fn txn(&mut self, run: &Run, keys: &[String]) -> Result<(), Failure> {
        // These keys and values hold nothing that JSON escapes.
        let mut body = String::from(r#"{"ops":["#);
        for key in keys {
            body.extend([
                r#"{"op":"put","key":""#,
                key,
                r#"","value":""#,
                &value(run, key),
                "\"},",
            ]);
        }
        body.pop();
        body.push_str("]}");
        let answer = self.send(run, "POST", "/v1/txn", &body).await?;
        let Committed { version } = serde_json::from_slice(&answer.body)
            .map_err(|_| Failure::Wrong("a transaction's answer has no version"))?;
        keys.iter().for_each(|key| run.acknowledge(key, version));
        Ok(())
    }

    async fn append(&mut self, run: &Run, log: &str, seqno: u64) -> Result<(), Failure> {
        let path = format!("/v1/logs/{log}/entries/{seqno}");
        let result = self.send(run, "PUT", &path, &value(run, log)).await;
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

    async fn send(
        &mut self,
        run: &Run,
        method: &str,
        path: &str,
        body: &str,
    ) -> Result<Answer, Failure> {
        let Some(connection) = self.connect(run).await else {
            return Err(Failure::Unanswered("no connection could be made".into()));
        };
        let result = connection.exchange(&run.endpoint, method, path, body.as_bytes()).await;
        if !result.as_ref().is_ok_and(|answer| !answer.last) {
            self.connection = None;
        }
        let answer = result.map_err(|error| Failure::Unanswered(error.to_string()))?;
        match answer.status {
            200..300 => Ok(answer),
            status => Err(Failure::Refused(status, serde_json::from_slice(&answer.body).ok())),
        }
    }
}

fn value<'a>(run: &'a Run, key: &str) -> Cow<'a, str> {
    run.sized_value.as_deref().map_or_else(|| acked::value_of(key).into(), Cow::Borrowed)
}
