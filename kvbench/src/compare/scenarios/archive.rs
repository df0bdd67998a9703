//! What an archive costs the writers, and how soon a standby takes over.
//!
//! The archive is a directory on the store's disk, since an S3 server would take its share of the
//! machine. So these figures hold the server's own work, and no network's.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use rustix::process::Signal;

use crate::compare::lab::{Lab, variant_rows};
use crate::compare::peers::gauges::peak_while;
use crate::compare::peers::{Entrant, Peer, Site, SlowDisk, Standby};
use crate::compare::report::Metric;
use crate::compare::turn;
use crate::generator::{Plan, Workload};

/// About what a small upload to S3 takes.
const UPLOAD_TIME: Duration = Duration::from_millis(20);
/// 1 GiB in all.
const LARGE_KEYS: u64 = 1 << 16;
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
        let (mut figures, lag) = peak_while(lag, || turn::measure(peer, &[plan]))?;
        figures.push((Metric::WorstLagMs, lag));
        Ok(figures)
    })
}

pub(super) fn waiting(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let data = lab.small_plan(Workload::Put, 1);
    let mut peers = [
        with_bucket(lab, entrant, &data, "--archive-wait")?,
        with_bucket(lab, entrant, &data, "--standby")?,
    ];
    let standby = Standby::start(near_bucket(lab, lab.site(entrant, None)?)?, &peers[1])?;
    let rows = variant_rows(&peers[0], &["--archive-wait", "with a standby"]);
    lab.sweep(&entrant.label, &[256], &rows, |index, clients| {
        let (owner, plan) = (peers[1].client()?, Plan { clients, ..data.clone() });
        let lag = || Ok(Standby::lag(&standby.probes, &owner)?.as_secs_f64() * 1000.0);
        let (mut figures, lag) = peak_while(lag, || turn::measure(&mut peers[index], &[plan]))?;
        figures.extend((index == 1).then_some((Metric::WorstLagMs, lag)));
        let least_ms = UPLOAD_TIME.as_secs_f64() * 1000.0;
        let early = figures.iter().any(|&(metric, ms)| metric == Metric::P50Ms && ms < least_ms);
        ensure!(!early, "it answers sooner than an upload ends");
        Ok(figures)
    })
}

pub(super) fn failover(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let tiny = lab.small_plan(Workload::Put, 1);
    let keys = Some(lab.settings.keys.min(LARGE_KEYS));
    let large = Plan { keys, value_bytes: Some(LARGE_VALUE_BYTES), ..tiny.clone() };
    for data in [tiny, large] {
        let mut owner = with_bucket(lab, entrant, &data, "--standby")?;
        let mut spare = Some(near_bucket(lab, lab.site(entrant, None)?)?);
        let stored = HumanBytes(owner.client()?.status()?.memory_bytes);
        let rows = variant_rows(&owner, &["kill -9", "SIGTERM"]);
        lab.race(&format!("{}, {stored}", entrant.label), rows, |index| {
            let standby = Standby::start(spare.take().context("the last turn failed")?, &owner)?;
            owner.run(&Plan { clients: 8, ..data.clone() })?;
            let (time, site) =
                standby.take_over(&mut owner, [Signal::KILL, Signal::TERM][index])?;
            spare = Some(site);
            Ok(vec![(Metric::OutageSeconds, time.as_secs_f64())])
        })?;
    }
    Ok(())
}

/// A filled store whose archive is as slow as a bucket, and which then runs with `flag`.
fn with_bucket(lab: &Lab, entrant: &Entrant, data: &Plan, flag: &str) -> Result<Peer> {
    let mut peer = filled(near_bucket(lab, site(lab, entrant)?)?, data)?;
    peer.site.entrant.flags.push(flag.into());
    peer.restart(data.keys.unwrap_or(0))?;
    Ok(peer)
}

fn near_bucket(lab: &Lab, site: Site) -> Result<Site> {
    let mut disk = SlowDisk::build(lab.scratch.path(), Duration::ZERO)?;
    disk.request_time = UPLOAD_TIME;
    Ok(Site { slow_disk: Some(disk), ..site })
}

/// A place for a new store with an archive.
fn site(lab: &Lab, entrant: &Entrant) -> Result<Site> {
    let mut site = lab.site(entrant, None)?;
    site.entrant =
        entrant.with("--archive", archive(&site).to_str().context("--scratch is not UTF-8")?);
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
