//! What it costs to hold many keys, and whether memory that is freed is used again.
//!
//! Memory is the resident size, as a container's limit sees it, and not the server's own estimate.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::HumanCount;
use kvctl::Client;
use kvctl::wire::{Op, ProblemKind, Txn};

use crate::compare::lab::{KEY_BYTES, Lab, SHORT_KEY_BYTES, entrant_row, key_prefix, row};
use crate::compare::peers::gauges::{MIB, directory_mib};
use crate::compare::peers::{Entrant, Kind, Peer};
use crate::compare::report::{Case, Figures, Metric, Role};
use crate::compare::turn;
use crate::generator::{Pace, Plan, Workload};
use crate::interrupt;

/// Each is too large for the holes that deleting most of the one before leaves.
const CHURN_VALUE_BYTES: [usize; 3] = [1000, 16_000, 200_000];
const CHURN_TXN_BYTES: usize = 1_000_000;
/// An empty store has this many turns' time to give its memory back: 30 s by default.
const RELEASE_TURNS: u32 = 15;

pub(super) fn restarts(lab: &Lab) -> Result<()> {
    let keys = lab.settings.keys;
    let entrants = lab.entrants(&["kvgroup", "valkey"], &[Kind::Kv, Kind::Valkey])?;
    for key_bytes in lab.key_bytes(&[KEY_BYTES, SHORT_KEY_BYTES]) {
        let plan = Plan { key_prefix: key_prefix(key_bytes), ..lab.plan(Workload::Put, 1) };
        let peers = entrants.iter().map(|entrant| lab.start_filled(entrant, &plan));
        let mut peers = peers.collect::<Result<Vec<_>>>()?;
        // As loaded, each replays whatever part of its log it has not yet compacted by itself.
        for (state, compact) in [("as loaded", false), ("compacted", true)] {
            if compact {
                peers.iter_mut().try_for_each(Peer::compact)?;
            }
            let name = format!("{} keys of {key_bytes} bytes, {state}", HumanCount(keys));
            let rows = peers.iter().map(entrant_row).collect();
            lab.race(&name, rows, |index| restart(lab, &mut peers[index], keys))?;
        }
    }
    Ok(())
}

pub(super) fn scale(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let sizes = [lab.settings.keys, 10 * lab.settings.keys];
    let mut peers = [lab.start(entrant)?, lab.start(entrant)?];
    let label = |keys| format!("{} keys", HumanCount(keys));
    let rows = sizes.map(|keys| row(&peers[0], &label(keys), Role::Variant));
    let plan = |keys, workload, clients| Plan { keys: Some(keys), ..lab.plan(workload, clients) };

    let mut grown = rows.to_vec();
    for ((peer, keys), row) in peers.iter_mut().zip(sizes).zip(&mut grown) {
        eprintln!("  storing {keys} keys in {}", entrant.label);
        // Two clients keep the server busy without a queue that the bystander would wait in.
        row.add(grow(peer, &Plan { pace: Pace::Each(u64::MAX), ..plan(keys, Workload::Fill, 2) })?);
        peer.compact()?;
    }
    lab.record(Case::new(format!("{}, growing", entrant.label), grown));

    lab.sweep(&entrant.label, &[64], &rows, |index, clients| {
        turn::measure(&mut peers[index], &[plan(sizes[index], Workload::Put, clients)])
    })?;
    peers.iter_mut().try_for_each(Peer::compact)?;
    lab.race(&format!("{}, restarting", entrant.label), rows.into(), |index| {
        restart(lab, &mut peers[index], sizes[index])
    })
}

/// Fills the store, and times single writes meanwhile, which meet any pause for an index to grow.
fn grow(peer: &Peer, fill: &Plan) -> Result<Figures> {
    let bystander = turn::bystander(Workload::Put, 200.0, fill);
    let store = || Ok(turn::read(&peer.run(fill)?.flawless()?, &[Metric::PerSecond]));
    turn::during(peer, &[(bystander, &[Metric::PutP99Ms, Metric::PutMaxMs])], store)
}

fn restart(lab: &Lab, peer: &mut Peer, keys: u64) -> Result<Figures> {
    let time = peer.restart(keys)?;
    peer.settle()?;
    // An allocator may keep what the start needed for a moment. The peak shows how much that was.
    sleep(lab.settings.turn);
    Ok(vec![
        (Metric::RestartSeconds, time.as_secs_f64()),
        (Metric::ResidentMib, peer.resident_mib()?),
        (Metric::PeakResidentMib, peer.peak_resident_mib()?),
        (Metric::DirectoryMib, directory_mib(&peer.site.data())?),
    ])
}

/// Has a row for each step. The peak in a row is the highest so far.
pub(super) fn churn(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let peer = lab.start(&entrant.with_default("--max-memory", "300MiB"))?;
    let client = peer.client()?;
    let budget_mib = client.status()?.limits.max_memory_bytes as f64 / MIB;
    let mut rows = Vec::new();
    let mut step = |label: &str, mut figures: Figures| {
        eprintln!("  {}: {label}", entrant.label);
        figures.push((Metric::ResidentMib, peer.resident_mib()?));
        figures.push((Metric::PeakResidentMib, peer.peak_resident_mib()?));
        let mut row = row(&peer, label, Role::Reference);
        row.add(figures);
        rows.push(row);
        anyhow::Ok(())
    };

    // Each key, with the size of its value.
    let mut live: Vec<(String, usize)> = Vec::new();
    let mib = |keys: &[(String, usize)]| keys.iter().map(|it| it.1).sum::<usize>() as f64 / MIB;
    for bytes in CHURN_VALUE_BYTES {
        let (kept, doomed): (Vec<_>, Vec<_>) =
            live.into_iter().enumerate().partition(|(index, _)| index % 10 == 0);
        peer.commit(doomed.into_iter().map(|(_, (key, _))| Op::delete(key)))?;
        let stored = fill_until_full(&client, bytes)?;
        let stored_mib = mib(&stored);
        live = kept.into_iter().map(|(_, entry)| entry).chain(stored).collect();
        let figures =
            vec![(Metric::StoredMib, stored_mib), (Metric::BudgetShare, mib(&live) / budget_mib)];
        step(&format!("full of {} kB values", bytes / 1000), figures)?;
    }

    peer.commit(live.into_iter().map(|(key, _)| Op::delete(key)))?;
    let start = Instant::now();
    let mut before = f64::INFINITY;
    while start.elapsed() < RELEASE_TURNS * lab.settings.turn {
        // An allocator may wait before it gives anything back, so only a low plateau is the end.
        let now = peer.resident_mib()?;
        if now < budget_mib / 2.0 && now > before - 1.0 {
            break;
        }
        before = now;
        sleep(lab.settings.turn.min(Duration::from_secs(2)));
        interrupt::check()?;
    }
    step("empty", vec![(Metric::RecoverySeconds, start.elapsed().as_secs_f64())])?;
    lab.record(Case::new(format!("{}, a budget of {budget_mib:.0} MiB", entrant.label), rows));
    Ok(())
}

/// Stores new keys until the answer is 507, and gives each with the size of its value.
fn fill_until_full(client: &Client, bytes: usize) -> Result<Vec<(String, usize)>> {
    let (value, mut stored) = ("v".repeat(bytes), Vec::new());
    loop {
        interrupt::check()?;
        let numbers = (stored.len()..).take(CHURN_TXN_BYTES / bytes);
        let keys: Vec<_> = numbers.map(|number| format!("churn/{bytes}/{number:09}")).collect();
        let ops: Vec<_> = keys.iter().map(|key| Op::put(key, &value)).collect();
        match client.txn(&Txn::new([], ops)) {
            Ok(_) => stored.extend(keys.into_iter().map(|key| (key, bytes))),
            Err(error) if error.is(ProblemKind::StoreFull) => return Ok(stored),
            Err(error) => return Err(error.into()),
        }
    }
}
