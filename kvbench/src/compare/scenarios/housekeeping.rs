//! What the store's housekeeping saves, and what it costs the writers.
//!
//! Snapshots bound the directory only if they keep up with the log, so its peak is measured under
//! the fastest overwrites. Their cost, and a truncation's, shows in the slowest writes meanwhile.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use kvctl::Client;
use kvctl::wire::{MAX_TXN_ITEMS, Op, Txn};

use crate::compare::lab::{Lab, case_name, variant_row};
use crate::compare::peers::gauges::{MIB, directory_mib, read_while};
use crate::compare::peers::{Entrant, Peer};
use crate::compare::report::{Case, Figures, Metric, Role, Row};
use crate::compare::turn::{self, UNTIL_STOPPED, timed};
use crate::generator::{Pace, Plan, Workload};
use crate::interrupt;

/// How long writes are timed after a truncation, whose memory may be freed later.
const AFTERMATH: Duration = Duration::from_millis(300);

pub(super) fn disk_use(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let mut rows = Vec::new();
    // 2 GiB over 10 MiB, and 4 GiB over 196 MiB.
    for (keys, value_kib, clients, writes_per_key) in [(160, 64, 8, 205), (12_544, 16, 64, 21)] {
        let keys = lab.settings.keys.min(keys);
        let plan = Plan {
            keys: Some(keys),
            value_bytes: Some(value_kib << 10),
            pace: Pace::Each((keys * writes_per_key).div_ceil(clients.into())),
            progress: true,
            ..lab.plan(Workload::Put, clients)
        };
        let mut peer = lab.start_filled(entrant, &plan)?;
        let data = peer.site.data();
        let (tally, size) = read_while(|| directory_mib(&data), || peer.run(&plan))?;
        peer.settle()?;
        let label = case_name(&format!("{value_kib} KiB values"), clients);
        let mut row = Row { role: Role::Reference, ..variant_row(&peer, &label) };
        row.add(vec![
            (Metric::PerSecond, tally.per_second(tally.writes)),
            (Metric::StoredMib, keys as f64 * (value_kib << 10) as f64 / MIB),
            (Metric::DirectoryMib, directory_mib(&data)?),
            (Metric::PeakDirectoryMib, size.peak()),
            (Metric::Failed, tally.failed() as f64),
        ]);
        rows.push(row);
    }
    lab.record(Case::new(&entrant.label, rows));
    Ok(())
}

pub(super) fn snapshot(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let (keys, data) = (lab.settings.keys, lab.plan(Workload::Put, 1));
    let mut peer = lab.start_filled(entrant, &data)?;
    for clients in lab.clients(&[64]) {
        // Growth counts from a process that has never taken a snapshot, whose allocator so holds
        // nothing back from one, and whose history is full already.
        peer.compact()?;
        peer.restart(keys)?;
        peer.fill(&Plan { keys: Some(keys / 2), ..data.clone() })?;
        let (before, client) = (peer.resident_mib()?, peer.client()?);

        let rows = ["normal", "during a snapshot"].map(|label| variant_row(&peer, label));
        lab.race(&case_name(&entrant.label, clients), rows.into(), |index| {
            let action = || match index {
                0 => pause(lab.settings.turn),
                _ => timed(|| Ok(client.compact()?)).map(Some),
            };
            let work = || write_during(lab, &peer, clients, action);
            let (mut figures, memory) = read_while(|| peer.resident_mib(), work)?;
            figures.push((Metric::PeakResidentMib, memory.peak()));
            figures.push((Metric::MemoryGrowthPercent, (memory.peak() / before - 1.0) * 100.0));
            peer.settle()?;
            Ok(figures)
        })?;
    }
    Ok(())
}

pub(super) fn truncation(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let entries = lab.settings.keys;
    let mut peer = lab.start(entrant)?;
    let client = peer.client()?;
    for clients in lab.clients(&[64]) {
        let rows = ["normal", "during a truncation"].map(|label| variant_row(&peer, label));
        lab.race(&case_name(&entrant.label, clients), rows.into(), |index| {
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
                time.map(Some)
            });
            peer.settle().and(figures)
        })?;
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

/// Times single writes for as long as `action` takes, which may give its own milliseconds.
fn write_during(
    lab: &Lab,
    peer: &Peer,
    clients: u32,
    action: impl FnOnce() -> Result<Option<f64>> + Send,
) -> Result<Figures> {
    let plan = Plan { pace: Pace::For(UNTIL_STOPPED), ..lab.plan(Workload::Put, clients) };
    let (tallies, action_ms) = turn::during(peer, &[plan], action)?;
    let tally = &tallies[0];
    let mut figures = vec![
        (Metric::P99Ms, tally.latency_ms(0.99)),
        (Metric::MaxMs, tally.latency_ms(1.0)),
        (Metric::PerSecond, tally.per_second(tally.writes)),
        (Metric::Failed, tally.failed() as f64),
    ];
    figures.extend(action_ms.map(|ms| (Metric::ActionMs, ms)));
    Ok(figures)
}

fn pause(time: Duration) -> Result<Option<f64>> {
    sleep(time);
    Ok(None)
}
