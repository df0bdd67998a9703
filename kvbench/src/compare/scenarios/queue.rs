//! What a claim costs, and whether that grows with the queue.
//!
//! Each count is a share of `--keys`, so that a small run is small in every way.

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::HumanCount;
use kvctl::ClaimOptions;
use kvctl::wire::{Delay, Op};

use crate::compare::lab::{Lab, variant_rows};
use crate::compare::peers::{Entrant, Peer};
use crate::compare::turn;
use crate::generator::{Pace, Plan, Workload};

/// With the 20 bytes that a push adds, a job's key is as long as the standard one.
const JOB_PREFIX: &str = "tenants/acme/services/checkout/eu/queue/";

/// Before each turn a queue gets as many jobs as the turn takes, so it keeps its backlog.
pub(super) fn run(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let (backlog, claimed) = (lab.settings.keys, lab.settings.keys / 100);
    let puts = lab.plan(Workload::Put, 1);
    let value = "v".repeat(puts.value_bytes.unwrap_or_default());
    let push = |peer: &Peer, jobs| peer.commit((0..jobs).map(|_| Op::push(JOB_PREFIX, &value)));

    let new = || lab.start(entrant);
    let mut peers = [lab.start_filled(entrant, &puts)?, new()?, new()?, new()?];
    push(&peers[2], backlog + claimed)?;
    let (client, mut left) = (peers[2].client()?, claimed);
    while left > 0 {
        let options = ClaimOptions::default().hold(Duration::from_secs(3600)).limit(left.min(1000));
        let taken = client.claim(JOB_PREFIX, options)?.len() as u64;
        ensure!(taken > 0, "a claim on a full queue took nothing");
        left = left.saturating_sub(taken);
    }
    peers[2].settle()?;
    let day = Delay::new(Duration::from_secs(24 * 3600))?;
    peers[3].commit((0..backlog).map(|_| Op::push(JOB_PREFIX, &value).with_delay(day)))?;
    peers[3].settle()?;

    let long = format!("jobs, {} waiting and {} claimed", HumanCount(backlog), HumanCount(claimed));
    let delayed = format!("jobs, behind {} that are delayed", HumanCount(backlog));
    let rows = variant_rows(&peers[0], &["PUTs", "jobs, until none is left", &long, &delayed]);
    lab.sweep(&entrant.label, &[64], &rows, |index, clients| {
        let peer = &mut peers[index];
        if index == 0 {
            return turn::measure(peer, &[Plan { clients, ..puts.clone() }]);
        }
        let each = (backlog / 50).div_ceil(clients.into()).max(1);
        push(peer, each * u64::from(clients))?;
        peer.settle()?;
        let plan = Plan::new(Workload::Claim, clients, Pace::Each(each));
        turn::measure(peer, &[Plan { key_prefix: JOB_PREFIX.into(), ..plan }])
    })
}
