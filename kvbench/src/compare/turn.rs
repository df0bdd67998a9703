//! One turn: a server under a load, and what that cost both sides.
//!
//! A turn ends once the server is idle again, so the snapshots and rewrites that it deferred count
//! towards its cost. CPU time for each operation is far steadier than a rate on a noisy machine,
//! and the client's share shows whether the rate is the server's limit at all.

use std::sync::{Arc, OnceLock};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::peers::gauges::Counters;
use super::peers::{Kind, Peer};
use super::report::{Figures, Metric};
use crate::generator::{Pace, Plan, Schedule, Tally, Workload};

/// A load starts this long before the action that it watches, to be sure that it is there.
const LEAD_IN: Duration = Duration::from_millis(20);
/// Longer than any action.
pub(super) const UNTIL_STOPPED: Duration = Duration::from_secs(24 * 3600);
/// Below this, the pages that a log's tail dirties again and again would pass for amplification.
const LARGE_VALUE_BYTES: usize = 4096;

/// Runs one plan, or a plan of writers beside a plan of readers.
pub(super) fn measure(peer: &mut Peer, plans: &[Plan]) -> Result<Figures> {
    let this_process = [std::process::id()];
    let (syncs_before, server_before) = (writes_and_syncs(peer)?, peer.counters()?);
    let client_before = Counters::of(&this_process);
    let tallies = peer.run_together(plans);
    let client = Counters::of(&this_process).since(client_before);
    let server_under_load = peer.counters()?.since(server_before);
    // If the peer has died, that explains more than its client's complaint.
    peer.settle()?;
    let (tallies, server) = (tallies?, peer.counters()?.since(server_before));

    let (plan, tally) = (&plans[0], &tallies[0]);
    ensure!(tally.succeeded() > 0, "no request succeeded, and {} failed", tally.failed());
    if let Some(disk) = &peer.site.slow_disk {
        let possible = f64::from(plan.clients) / disk.sync_time.as_secs_f64();
        ensure!(
            tally.per_second(tally.succeeded()) < 1.1 * possible,
            "it answers faster than the slow disk syncs: it skips syncs, or bypasses libc"
        );
    }

    let all: u64 = plans.iter().zip(&tallies).map(|(plan, tally)| operations(plan, tally)).sum();
    let micros_each = |seconds: f64| seconds * 1e6 / all as f64;
    let percent = |used: Counters| 100.0 * used.cpu_seconds() / tally.elapsed.as_secs_f64();
    let mut figures = vec![
        (Metric::PerSecond, tally.per_second(operations(plan, tally))),
        (Metric::CpuMicros, micros_each(server.cpu_seconds())),
        (Metric::UserMicros, micros_each(server.user_seconds)),
        (Metric::SystemMicros, micros_each(server.system_seconds)),
        (Metric::CpuPercent, percent(server_under_load)),
        (Metric::ClientCpuMicros, micros_each(client.cpu_seconds())),
        (Metric::ClientCpuPercent, percent(client)),
    ];
    figures.extend(read(tally, &[Metric::P50Ms, Metric::P99Ms]));
    if let Some(readers) = tallies.get(1) {
        figures.extend(read(readers, &[Metric::ReadsPerSecond, Metric::ReadP99Ms]));
    }
    if let Some(((writes, syncs), before)) = writes_and_syncs(peer)?.zip(syncs_before)
        && syncs > before.1
    {
        figures
            .push((Metric::WritesPerSync, (writes - before.0) as f64 / (syncs - before.1) as f64));
    }
    if let Some(bytes @ LARGE_VALUE_BYTES..) = plan.value_bytes {
        let stored = tally.writes as f64 * bytes as f64;
        figures.push((Metric::WriteAmplification, server.written_bytes / stored));
    }
    Ok(figures)
}

/// These figures of a load, and its failures.
pub(super) fn read(tally: &Tally, metrics: &[Metric]) -> Figures {
    let value = |metric| match metric {
        Metric::PerSecond => tally.per_second(tally.writes),
        Metric::ReadsPerSecond => tally.per_second(tally.reads),
        Metric::P50Ms => tally.latency_ms(0.5),
        Metric::P99Ms | Metric::PutP99Ms | Metric::ReadP99Ms => tally.latency_ms(0.99),
        Metric::PutMaxMs | Metric::ReadMaxMs | Metric::ConnectMaxMs => tally.latency_ms(1.0),
        Metric::Failed => tally.failed() as f64,
        _ => unreachable!("a tally does not hold {metric:?}"),
    };
    metrics.iter().chain(&[Metric::Failed]).map(|&metric| (metric, value(metric))).collect()
}

/// A transaction counts as its puts, though it is timed as a whole.
fn operations(plan: &Plan, tally: &Tally) -> u64 {
    if plan.workload == Workload::Txn { tally.writes } else { tally.succeeded() }
}

/// A light open loop on the keys of `plan`, to see what other clients make it wait.
pub(super) fn bystander(workload: Workload, per_second: f64, plan: &Plan) -> Plan {
    let pace = Pace::Open(Schedule::steady(per_second, UNTIL_STOPPED.as_secs_f64()));
    Plan { workload, clients: 64, pace, ..plan.clone() }
}

/// Runs the loads for as long as `action` takes on another thread. Gives the chosen figures of each
/// load, and the action's own.
pub(super) fn during(
    peer: &Peer,
    loads: &[(Plan, &[Metric])],
    action: impl FnOnce() -> Result<Figures> + Send,
) -> Result<Figures> {
    let stop = Arc::new(OnceLock::new());
    let plans: Vec<_> =
        loads.iter().map(|it| Plan { stop: stop.clone(), ..it.0.clone() }).collect();
    thread::scope(|scope| {
        let actor = scope.spawn(|| {
            sleep(LEAD_IN);
            let result = action();
            stop.get_or_init(Instant::now);
            result
        });
        let tallies = peer.run_together(&plans)?;
        let figures = tallies.iter().zip(loads).flat_map(|(tally, load)| read(tally, load.1));
        Ok(figures.chain(actor.join().expect("an action does not panic")?).collect())
    })
}

/// How long `action` takes, as its one figure.
pub(super) fn timed<T>(action: impl FnOnce() -> Result<T>) -> Result<Figures> {
    let start = Instant::now();
    action()?;
    Ok(vec![(Metric::ActionMs, start.elapsed().as_secs_f64() * 1000.0)])
}

/// The action that others are compared with.
pub(super) fn rest(time: Duration) -> Result<Figures> {
    sleep(time);
    Ok(Vec::new())
}

/// Only our own server counts these.
fn writes_and_syncs(peer: &Peer) -> Result<Option<(u64, u64)>> {
    if peer.site.entrant.kind != Kind::Kv {
        return Ok(None);
    }
    let status = peer.client()?.status()?;
    Ok(Some((status.writes, status.syncs)))
}
