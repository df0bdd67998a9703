//! What an archive costs the writers, and how long a restore from it takes.
//!
//! The archive is a directory on the store's disk, since an S3 server would take its share of the
//! machine. So these figures hold the server's own work, and no network's.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;

use crate::compare::lab::{Lab, row, variant_rows};
use crate::compare::peers::gauges::{MIB, directory_mib, read_while};
use crate::compare::peers::{Entrant, Peer, Site, SlowDisk};
use crate::compare::report::{Case, Figures, Metric, Role};
use crate::compare::turn;
use crate::generator::{Plan, Workload};
use crate::process::output_of;

/// About what a small upload to S3 takes.
const UPLOAD_TIME: Duration = Duration::from_millis(20);
/// 2 GiB in all.
const LARGE_KEYS: u64 = 1 << 17;
const LARGE_VALUE_BYTES: usize = 16 << 10;

pub(super) fn shipping(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let data = lab.plan(Workload::Put, 1);
    let mut peers = [lab.start_filled(entrant, &data)?, filled(site(lab, entrant)?, &data)?];
    let rows = variant_rows(&peers[0], &["no archive", "--archive"]);
    lab.sweep(&entrant.label, &[64], &rows, |index, clients| {
        let (peer, plan) = (&mut peers[index], Plan { clients, ..data.clone() });
        // Both are asked, so that both pay for it.
        let client = peer.client()?;
        let lag = || Ok(client.status()?.archive.map_or(0.0, |archive| archive.lag_ms as f64));
        let (mut figures, lag) = read_while(lag, || turn::measure(peer, &[plan]))?;
        figures.push((Metric::WorstLagMs, lag.peak()));
        Ok(figures)
    })
}

pub(super) fn waiting(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let mut site = site(lab, entrant)?;
    site.entrant.flags.push("--archive-wait".into());
    let mut disk = SlowDisk::build(lab.scratch.path(), Duration::ZERO)?;
    disk.upload_time = UPLOAD_TIME;
    site.slow_disk = Some(disk);
    let data = lab.small_plan(Workload::Put, 1);
    let mut peer = filled(site, &data)?;
    let rows = variant_rows(&peer, &["--archive-wait"]);
    lab.sweep(&entrant.label, &[256], &rows, |_, clients| {
        let figures = turn::measure(&mut peer, &[Plan { clients, ..data.clone() }])?;
        let least_ms = UPLOAD_TIME.as_secs_f64() * 1000.0;
        let early = figures.iter().any(|&(metric, ms)| metric == Metric::P50Ms && ms < least_ms);
        ensure!(!early, "it answers sooner than an upload ends");
        Ok(figures)
    })
}

pub(super) fn restore(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let (keys, data) = (lab.settings.keys, lab.plan(Workload::Put, 1));
    let mut peers = [lab.start_filled(entrant, &data)?, filled(site(lab, entrant)?, &data)?];
    let rows = variant_rows(&peers[0], &["local restart", "restore", "copy of the whole archive"]);
    lab.race(&format!("{}, {} keys", entrant.label, HumanCount(keys)), rows, |index| {
        let time = match index {
            0 => peers[0].restart(keys)?,
            1 => peers[1].restart_without_disk(keys)?,
            _ => return copy(lab, &archive(&peers[1].site)),
        };
        peers[index].settle()?;
        Ok(vec![(Metric::RestartSeconds, time.as_secs_f64())])
    })
}

/// What a download is, for an archive in a directory.
fn copy(lab: &Lab, archive: &Path) -> Result<Figures> {
    let (target, start) = (tempfile::tempdir_in(&lab.scratch)?, Instant::now());
    output_of(Command::new("cp").arg("-r").arg(archive).arg(target.path()))?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(vec![(Metric::RestartSeconds, seconds), (Metric::DirectoryMib, directory_mib(archive)?)])
}

/// The store is nearly as large as its budget, so that little of that can hide another use.
pub(super) fn memory(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let keys = lab.settings.keys.min(LARGE_KEYS);
    let data = Plan {
        keys: Some(keys),
        value_bytes: Some(LARGE_VALUE_BYTES),
        ..lab.plan(Workload::Put, 1)
    };
    let mut peer = filled(site(lab, &entrant.with_default("--max-memory", "2200MiB"))?, &data)?;
    let step = |peer: &Peer, label| {
        let limits = peer.client()?.status()?.limits;
        let budgets = limits.max_memory_bytes
            + limits.queue_memory_bytes
            + limits.history_memory_bytes
            + limits.idempotency_memory_bytes;
        let mut row = row(peer, label, Role::Reference);
        row.add(vec![
            (Metric::StoredMib, keys as f64 * LARGE_VALUE_BYTES as f64 / MIB),
            (Metric::BudgetsMib, budgets as f64 / MIB),
            (Metric::PeakResidentMib, peer.peak_resident_mib()?),
        ]);
        anyhow::Ok(row)
    };
    let shipped = step(&peer, "filled and shipped")?;
    let time = peer.restart_without_disk(keys)?;
    peer.settle()?;
    let mut restored = step(&peer, "restored")?;
    restored.add(vec![(Metric::RestartSeconds, time.as_secs_f64())]);
    lab.record(Case::new(&entrant.label, vec![shipped, restored]));
    Ok(())
}

/// A place for a new store with an archive.
fn site(lab: &Lab, entrant: &Entrant) -> Result<Site> {
    let mut site = lab.site(entrant, None)?;
    site.entrant =
        entrant.with("--archive", archive(&site).to_str().context("--scratch is not UTF-8")?);
    site.entrant.flags.push("--archive-restore".into());
    Ok(site)
}

fn archive(site: &Site) -> PathBuf {
    site.directory.path().join("archive")
}

fn filled(site: Site, data: &Plan) -> Result<Peer> {
    let mut peer = Peer::start(site)?;
    peer.fill(data)?;
    Ok(peer)
}
