//! What the store's housekeeping saves, and what it costs the writers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kvctl::Client;
use kvctl::wire::{MAX_TXN_ITEMS, Op, Txn};

use super::{case_name, standard_job, variant_row};
use crate::compare::entrant::Entrant;
use crate::compare::gauges::{directory_mib, read_while};
use crate::compare::lab::Lab;
use crate::compare::peers::Peer;
use crate::compare::report::{Case, Figures, Metric};
use crate::generator::{Pace, Plan, Workload};
use crate::interrupt;

/// The load starts this long before what is measured, to be sure that it is there.
const LEAD_IN: Duration = Duration::from_millis(20);
/// How long writes are timed after a truncation, whose memory may be freed later.
const AFTERMATH: Duration = Duration::from_millis(300);

pub(super) fn disk_use(lab: &Lab, entrant: &Entrant, cases: &mut Vec<Case>) -> Result<()> {
    // 32,768 values of 64 KiB, over 160 keys.
    let plan = Plan::new(Workload::Put, 8, Pace::Each(4096));
    let plan = Plan { keys: Some(160), value_bytes: Some(64 << 10), progress: true, ..plan };
    let mut peer = Peer::start(lab, entrant, None)?;
    let data = peer.site.data();
    let write = || plan.run(&peer.endpoint()?, None)?.flawless();
    let (tally, size) = read_while(|| directory_mib(&data), write)?;
    peer.settle()?;
    let mut row = variant_row(&peer, "64 KiB values");
    row.add(vec![
        (Metric::PerSecond, tally.per_second(tally.writes)),
        (Metric::DirectoryMib, directory_mib(&data)?),
        (Metric::PeakDirectoryMib, size.peak()),
    ]);
    cases.push(Case::new(&entrant.label, vec![row]));
    Ok(())
}

pub(super) fn snapshot(lab: &Lab, entrant: &Entrant, cases: &mut Vec<Case>) -> Result<()> {
    let keys = lab.args.keys;
    let mut peer = Peer::start(lab, entrant, None)?;
    peer.fill(keys)?;
    for clients in lab.clients(&[64]) {
        // Growth counts from a process that has never taken a snapshot, whose allocator so holds
        // nothing back from one, and whose history is full already.
        peer.compact()?;
        peer.restart(keys)?;
        peer.fill(keys / 2)?;
        let before = peer.resident_mib()?;

        let client = peer.endpoint()?.client;
        let name = case_name(entrant, clients);
        let mut rows = ["normal", "during a snapshot"].map(|label| variant_row(&peer, label));
        lab.interleave(&name, &mut rows, |index| {
            let action = || match index {
                0 => pause(Duration::from_secs(lab.args.seconds.into())),
                _ => timed(|| Ok(client.compact()?)),
            };
            let work = || write_during(lab, &peer, clients, action);
            let (mut figures, memory) = read_while(|| peer.resident_mib(), work)?;
            figures.push((Metric::PeakResidentMib, memory.peak()));
            figures.push((Metric::MemoryGrowthPercent, (memory.peak() / before - 1.0) * 100.0));
            peer.settle()?;
            Ok(figures)
        })?;
        cases.push(Case::new(name, rows.into()));
    }
    Ok(())
}

pub(super) fn truncation(lab: &Lab, entrant: &Entrant, cases: &mut Vec<Case>) -> Result<()> {
    let entries = lab.args.keys;
    let mut peer = Peer::start(lab, entrant, None)?;
    let client = peer.endpoint()?.client;
    for clients in lab.clients(&[64]) {
        let name = case_name(entrant, clients);
        let mut rows = ["normal", "during a truncation"].map(|label| variant_row(&peer, label));
        lab.interleave(&name, &mut rows, |index| {
            if index == 0 {
                return write_during(lab, &peer, clients, || pause(AFTERMATH));
            }
            let head = extend_log(&client, entries)?;
            // So that no snapshot falls due in the middle.
            peer.compact()?;
            let figures = write_during(lab, &peer, clients, || {
                let time = timed(|| {
                    let deleted = client.log_truncate("long", head)?;
                    ensure!(
                        deleted >= entries - 1,
                        "the truncation removed only {deleted} entries"
                    );
                    Ok(())
                });
                sleep(AFTERMATH);
                time
            });
            peer.settle().and(figures)
        })?;
        cases.push(Case::new(name, rows.into()));
    }
    Ok(())
}

/// Appends this many entries to the log `long`, and gives its head.
fn extend_log(client: &Client, entries: u64) -> Result<u64> {
    let first = client.log_head("long")?.map_or(0, |head| head.seqno + 1);
    let end = first + entries;
    for start in (first..end).step_by(MAX_TXN_ITEMS) {
        interrupt::check()?;
        let numbers = (start..end).take(MAX_TXN_ITEMS);
        let ops: Vec<_> =
            numbers.map(|seqno| Op::append("long", seqno, seqno.to_string())).collect();
        client.txn(&Txn::new([], ops))?;
    }
    Ok(end - 1)
}

/// Times single writes for as long as `action` takes, and adds the figures of the action.
fn write_during(
    lab: &Lab,
    peer: &Peer,
    clients: u32,
    action: impl FnOnce() -> Result<Figures> + Send,
) -> Result<Figures> {
    let done = Arc::new(AtomicBool::new(false));
    let plan = Plan { pace: Pace::Until(done.clone()), ..standard_job(lab, clients).plan() };
    let endpoint = peer.endpoint()?;
    thread::scope(|scope| {
        let actor = scope.spawn(|| {
            sleep(LEAD_IN);
            let figures = action();
            done.store(true, Ordering::Relaxed);
            figures
        });
        let tally = plan.run(&endpoint, None)?.finished()?;
        let mut figures = vec![
            (Metric::P99Ms, tally.latency_ms(0.99)),
            (Metric::MaxMs, tally.latency_ms(1.0)),
            (Metric::PerSecond, tally.per_second(tally.writes)),
            (Metric::Failed, tally.failed() as f64),
        ];
        figures.extend(actor.join().expect("an action does not panic")?);
        Ok(figures)
    })
}

fn pause(time: Duration) -> Result<Figures> {
    sleep(time);
    Ok(Vec::new())
}

fn timed<T>(action: impl FnOnce() -> Result<T>) -> Result<Figures> {
    let start = Instant::now();
    action()?;
    Ok(vec![(Metric::ActionMs, start.elapsed().as_secs_f64() * 1000.0)])
}
