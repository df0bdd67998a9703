//! What it costs to read the history on disk, and what that does to a bystander.
//!
//! One key is written first, and a long log of small writes to other keys follows. So every read
//! goes through all of that log, which is in the page cache if the machine has room for it.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::HumanCount;
use kvctl::wire::Op;
use kvctl::{HistoryQuery, Watched};

use super::streams::{read_until, request};
use crate::compare::lab::{Lab, variant_rows};
use crate::compare::peers::gauges::{directory_mib, peak_while};
use crate::compare::peers::{Entrant, Peer};
use crate::compare::report::{Figures, Metric};
use crate::compare::turn::{self, timed};
use crate::generator::{Plan, Workload};

const FLAG: &str = "flag";
/// With a tenth of the default `--keys`, this many fills write 1 GiB of keys and values.
const FILLS: u64 = 67;
const WATCHERS: usize = 1000;
/// How long resumed watchers have to catch up, before they count as failed.
const CATCH_UP_TIME: Duration = Duration::from_secs(120);

pub(super) fn run(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let keys = lab.settings.keys.div_ceil(10);
    let data = Plan { keys: Some(keys), ..lab.plan(Workload::Put, 1) };
    let mut peer = lab.start(&entrant.with_default("--history-disk", "4GiB"))?;
    let first = peer.client()?.put(FLAG, "on")?;
    (0..FILLS).try_for_each(|_| peer.fill(&data))?;
    peer.commit((0..WATCHERS).map(|number| Op::put(format!("quiet/{number}/last"), "")))?;

    let name = format!("{}, {} writes", entrant.label, HumanCount(FILLS * keys));
    let labels = ["1 watcher resuming", "1,000 watchers resuming", "one key's history"];
    let gets = turn::bystander(Workload::Get, 500.0, &data);
    let bystander = [(gets, &[Metric::ReadP99Ms, Metric::ReadMaxMs][..])];
    lab.race(&name, variant_rows(&peer, &labels), |index| {
        // A new process holds no memory from an earlier read, which would hide what this one needs.
        peer.restart(keys + WATCHERS as u64 + 1)?;
        peer.settle()?;
        sleep(lab.settings.turn);
        let (memory, counters) = (peer.resident_mib()?, peer.counters()?);
        let read = || match index {
            0 => resume(&peer, first, 1),
            1 => resume(&peer, first, WATCHERS),
            _ => timed(|| read_history(&peer, first)),
        };
        let (mut figures, peak) =
            peak_while(|| peer.resident_mib(), || turn::during(&peer, &bystander, read))?;
        figures.extend([
            (Metric::CpuSeconds, peer.counters()?.since(counters).cpu_seconds()),
            (Metric::AddedMib, peak - memory),
            (Metric::DirectoryMib, directory_mib(&peer.site.data())?),
        ]);
        Ok(figures)
    })
}

/// Reads every page, and must find the one write.
fn read_history(peer: &Peer, version: u64) -> Result<()> {
    let (client, mut query, mut found) = (peer.client()?, HistoryQuery::default(), Vec::new());
    loop {
        let page = client.history(&Watched::Key(FLAG.into()), &query)?;
        found.extend(page.changes.iter().map(|change| change.version));
        query.before = page.next_before;
        if query.before.is_none() {
            ensure!(found == [version], "the history has versions {found:?}, not {version}");
            return Ok(());
        }
    }
}

/// Each watcher has a prefix of its own, whose only change is at the end of the log.
fn resume(peer: &Peer, after: u64, count: usize) -> Result<Figures> {
    let mut behind = 0;
    let time = timed(|| {
        let targets = (0..count).map(|n| format!("/v1/watch?prefix=quiet/{n}/&after={after}"));
        let watchers = targets.map(|target| request(peer, &target)).collect::<Result<_>>()?;
        behind = read_until(watchers, "/last", CATCH_UP_TIME)?;
        Ok(())
    })?;
    Ok([time, vec![(Metric::Failed, behind as f64)]].concat())
}
