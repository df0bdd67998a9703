//! What locks, queues and leases cost when there are many contenders, jobs or holders.
//!
//! Each count is a share of `--keys`, so that a small run is small in every way.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;
use kvctl::ClaimOptions;
use kvctl::wire::{Delay, Op, Ttl};
use rustix::process::Signal;

use super::streams;
use crate::compare::lab::{Lab, row, variant_rows};
use crate::compare::peers::{Entrant, Peer, bare_command};
use crate::compare::report::{Case, Metric, Role};
use crate::compare::turn;
use crate::generator::{Pace, Plan, Schedule, Workload};
use crate::process::Process;
use crate::server;

/// With the 20 bytes that a push adds, a job's key is as long as the standard one.
const JOB_PREFIX: &str = "tenants/acme/services/checkout/eu/queue/";
/// Leases are renewed for twice this long, so that each outlives its first deadline.
const LEASE_TTL: Duration = Duration::from_secs(5);
/// Enough to grant all the leases well within that time.
const GRANTING_THREADS: u64 = 50;

/// Each contender is a real `kvctl lock`, so that all the requests of a holder are counted. They
/// join the line one by one behind a held lock, and each notes its number when its turn comes.
pub(super) fn lock(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let count = (lab.settings.keys / 1000).max(2);
    let (peer, kvctl) = (lab.start(entrant)?, server::find("kvctl")?);
    let client = peer.client()?;
    let [log, turns] = ["kvctl.log", "turns"].map(|name| peer.site.directory.path().join(name));
    client.put("lock", "held")?;
    let before = requests(&peer)?;

    let mut contenders = Vec::new();
    for number in 1..=count {
        let mut command = bare_command(&kvctl);
        command.args(["--server", client.server(), "lock", "lock", "--wait", "10m"]);
        command.args(["--", "sh", "-c", &format!(r#"echo {number} >> "$0""#)]).arg(&turns);
        let mut contender = Process::spawn(&mut command, &log, Signal::TERM)?;
        contender.wait_for(|_| {
            match metric(&peer, |line| line.starts_with("kv_lock_waiters")) {
                Ok(waiting) if waiting < number as f64 => None,
                result => Some(result),
            }
        })??;
        contenders.push(contender);
    }
    let start = Instant::now();
    client.delete("lock")?;
    contenders.iter_mut().try_for_each(Process::finish)?;
    let seconds = start.elapsed().as_secs_f64();

    let turns = fs::read_to_string(&turns)?;
    let turns: Vec<u64> = turns.lines().filter_map(|line| line.parse().ok()).collect();
    ensure!(turns.len() as u64 == count, "{} of {count} contenders had a turn", turns.len());
    let mut row = row(&peer, &format!("{} contenders", HumanCount(count)), Role::Reference);
    row.add(vec![
        (Metric::PerSecond, count as f64 / seconds),
        // Less the delete that began it.
        (Metric::RequestsEach, (requests(&peer)? - before - 1.0) / count as f64),
        (Metric::OutOfOrder, turns.windows(2).filter(|pair| pair[0] > pair[1]).count() as f64),
    ]);
    lab.record(Case::new(&entrant.label, vec![row]));
    Ok(())
}

/// How many requests the server has answered, but for renewals and those that ask this.
fn requests(peer: &Peer) -> Result<f64> {
    let aside = |line: &str| line.contains("/renew") || line.contains("/metrics");
    metric(peer, |line| line.starts_with("kv_requests_total") && !aside(line))
}

/// The sum of the chosen lines of `/metrics`.
fn metric(peer: &Peer, chosen: impl Fn(&str) -> bool) -> Result<f64> {
    let text = streams::download(peer, "/metrics")?;
    let values = text.lines().filter(|line| chosen(line));
    let values = values.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
    values.reduce(|sum, value| sum + value).context("the server lacks a metric")
}

/// Before each turn a queue gets as many jobs as the turn takes, so it keeps its backlog.
pub(super) fn queue(lab: &Lab, entrant: &Entrant) -> Result<()> {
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

pub(super) fn leases(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let each = (lab.settings.keys / 100).div_ceil(GRANTING_THREADS).max(1);
    let count = each * GRANTING_THREADS;
    let mut peer = lab.start(entrant)?;
    let (client, ttl) = (peer.client()?, Ttl::new(LEASE_TTL)?);
    // On a new store their ids are 1 to `count`.
    thread::scope(|scope| {
        let grant = || (0..each).try_for_each(|_| client.lease_grant(ttl).map(drop));
        let threads: Vec<_> = (0..GRANTING_THREADS).map(|_| scope.spawn(grant)).collect();
        threads.into_iter().try_for_each(|it| it.join().expect("a grant does not panic"))
    })?;
    peer.settle()?;

    let pace = Pace::Open(Schedule::steady(count as f64, 2.0 * LEASE_TTL.as_secs_f64()));
    let plan = Plan { keys: Some(count), ..Plan::new(Workload::Renew, 64, pace) };
    let (syncs, before) = (client.status()?.syncs, peer.counters()?);
    let tally = peer.run(&plan)?;
    let used = peer.counters()?.since(before);

    let mut row = row(&peer, &format!("{} leases", HumanCount(count)), Role::Reference);
    row.add(turn::read(&tally, &[Metric::PerSecond, Metric::P99Ms]));
    row.add(vec![
        (Metric::CpuPercent, 100.0 * used.cpu_seconds() / tally.elapsed.as_secs_f64()),
        (Metric::WrittenBytes, used.written_bytes),
        (Metric::Syncs, (client.status()?.syncs - syncs) as f64),
    ]);
    lab.record(Case::new(&entrant.label, vec![row]));
    Ok(())
}
