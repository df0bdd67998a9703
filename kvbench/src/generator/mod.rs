//! The load generator: any number of clients on one thread, in HTTP, gRPC or Valkey's RESP.
//!
//! A comparison is fair only if every server meets the same client, and that client shares the
//! machine with them, so it must cost little. Each client is a task on one epoll loop, with one
//! request in flight. Clients may share a [`connection`]. The protocols differ only in how a
//! [`request`] is written and an [`answer`] is read. There are no retries and no idempotency keys.
//!
//! A [`plan`] says what to do, [`pace`] when, and a [`tally`] what came of it. Requests that are
//! not timed use [`kvctl::Client`], which needs a thread for each one in flight.

mod answer;
mod client;
mod connection;
mod endpoint;
mod grpc;
mod http2;
mod pace;
mod pipeline;
mod plan;
mod request;
mod run;
mod schedule;
mod script;
mod tally;
mod timer;
mod watchers;

use std::rc::Rc;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::task::{JoinSet, LocalSet};

pub(crate) use endpoint::{Endpoint, Protocol};
pub(crate) use plan::{
    APPENDS_PER_TRUNCATION, KEY_DIGITS, LOGS, Pace, Plan, WATCHED_FOLDERS, Workload,
};
use run::{AckedList, Run};
pub(crate) use schedule::Schedule;
pub(crate) use tally::Tally;

impl Plan {
    /// Runs the plan, and adds a line to `acked` for each write of a key that is acknowledged.
    pub(crate) fn run(&self, endpoint: &Endpoint, acked: Option<AckedList>) -> Result<Tally> {
        Ok(run_together(std::slice::from_ref(self), endpoint, acked)?.remove(0))
    }

    /// Stores every key that this plan picks from.
    pub(crate) fn fill(&self, endpoint: &Endpoint) -> Result<()> {
        let (workload, pace) = (Workload::Fill, Pace::Each(u64::MAX));
        let fill = Self { workload, clients: 4, depth: 1, pace, round_trip: None, ..self.clone() };
        fill.run(endpoint, None)?.flawless().context("cannot store the keys").map(drop)
    }
}

/// Runs several plans at once on this thread, and gives a tally for each.
pub(crate) fn run_together(
    plans: &[Plan],
    endpoint: &Endpoint,
    acked: Option<AckedList>,
) -> Result<Vec<Tally>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (tasks, mut runs, mut ends) = (LocalSet::new(), Vec::new(), JoinSet::new());
    for plan in plans {
        let run = Rc::new(Run::new(plan, endpoint, acked.clone())?);
        runs.push(run.clone());
        let bar = if plan.progress { ProgressBar::new(1000) } else { ProgressBar::hidden() };
        bar.set_style(ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg}")?);
        let drive = async move {
            tokio::select! {
                () = pace::drive(&run) => {}
                () = run.watchdog(&bar) => {}
            }
            bar.finish_and_clear();
        };
        ends.spawn_local_on(drive, &tasks);
    }
    tasks.block_on(&runtime, ends.join_all());
    if let Some(acked) = acked {
        acked.borrow_mut().flush().context("cannot write the acked file")?;
    }
    runs.iter().map(|run| Ok(run.tally.replace(Tally::new()?))).collect()
}
