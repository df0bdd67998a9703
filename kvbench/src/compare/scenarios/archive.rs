//! What an archive costs the writers.
//!
//! The archive is a directory on the store's disk, since an S3 server would take its share of the
//! machine. So these figures hold the server's own work, and no network's.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::compare::lab::{Lab, variant_rows};
use crate::compare::peers::gauges::peak_while;
use crate::compare::peers::{Entrant, Peer, Site, SlowDisk};
use crate::compare::report::Metric;
use crate::compare::turn;
use crate::generator::{Plan, Workload};

/// About what a small upload to S3 takes.
const UPLOAD_TIME: Duration = Duration::from_millis(20);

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
