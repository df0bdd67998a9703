//! What the store's housekeeping saves, and what it costs the writers.
//!
//! Snapshots bound the directory only if they keep up with the log, so its peak is measured under
//! the fastest overwrites. Their cost, and a truncation's, shows in the slowest writes meanwhile.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use kvctl::wire::Op;

use crate::compare::lab::{Lab, case_name, row, variant_rows};
use crate::compare::peers::gauges::{MIB, directory_mib, read_while};
use crate::compare::peers::{Entrant, Peer};
use crate::compare::report::{Case, Figures, Metric, Role};
use crate::compare::turn::{self, UNTIL_STOPPED, rest, timed};
use crate::generator::{Pace, Plan, Workload};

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
        let mut row = row(&peer, &label, Role::Reference);
        row.add(turn::read(&tally, &[Metric::PerSecond]));
        row.add(vec![
            (Metric::StoredMib, keys as f64 * (value_kib << 10) as f64 / MIB),
            (Metric::DirectoryMib, directory_mib(&data)?),
            (Metric::PeakDirectoryMib, size.peak()),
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

        let rows = variant_rows(&peer, &["normal", "during a snapshot"]);
        lab.race(&case_name(&entrant.label, clients), rows, |index| {
            let action = || match index {
                0 => rest(lab.settings.turn),
                _ => timed(|| Ok(client.compact()?)),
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
    let rows = variant_rows(&peer, &["normal", "during a truncation"]);
    lab.sweep(&entrant.label, &[64], &rows, |index, clients| {
        if index == 0 {
            return write_during(lab, &peer, clients, || rest(AFTERMATH));
        }
        let first = client.log_head("long")?.map_or(0, |head| head.seqno + 1);
        let head = first + entries - 1;
        peer.commit((first..=head).map(|seqno| Op::append("long", seqno, seqno.to_string())))?;
        // So that no snapshot falls due in the middle.
        peer.compact()?;
        let truncate = || {
            let deleted = client.log_truncate("long", head)?;
            ensure!(deleted >= entries - 1, "the truncation removed only {deleted} entries");
            Ok(())
        };
        let action = || timed(truncate).inspect(|_| sleep(AFTERMATH));
        let figures = write_during(lab, &peer, clients, action);
        peer.settle().and(figures)
    })
}

/// Times single writes for as long as `action` takes.
fn write_during(
    lab: &Lab,
    peer: &Peer,
    clients: u32,
    action: impl FnOnce() -> Result<Figures> + Send,
) -> Result<Figures> {
    let plan = Plan { pace: Pace::For(UNTIL_STOPPED), ..lab.plan(Workload::Put, clients) };
    turn::during(peer, &[(plan, &[Metric::P99Ms, Metric::MaxMs, Metric::PerSecond])], action)
}
