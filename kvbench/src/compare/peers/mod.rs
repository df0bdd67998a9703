//! The servers of a comparison, each running on loopback with a store of its own.
//!
//! A [`Peer`] hides how its kind of server is started, filled and compacted. Every kind syncs
//! before it answers a write.

mod control_group;
mod entrant;
pub(crate) mod gauges;
mod launch;
mod pgbench;
mod postgres;
mod site;
mod slow_disk;
mod standby;
mod valkey;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use kvctl::Client;
use kvctl::wire::{MAX_TXN_ITEMS, Op, Txn};

use crate::generator::{Endpoint, Plan, Protocol, Tally, run_together};
use crate::interrupt;
use crate::process::{Process, output_of};
pub(crate) use control_group::ControlGroup;
pub(crate) use entrant::{Entrant, Kind};
use gauges::Counters;
use launch::launch;
pub(crate) use launch::locate;
pub(crate) use site::Site;
use site::bare_command;
pub(crate) use slow_disk::SlowDisk;
pub(crate) use standby::Standby;

/// How long a server must rest to count as idle. Valkey looks for background work every 100 ms.
const IDLE_TIME: Duration = Duration::from_millis(110);
/// The longest wait for that, or for the answer to a request that is not timed.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Peer {
    // The process comes first, so that it has ended before its directory goes.
    process: Process,
    pub(crate) port: u16,
    pub(crate) site: Site,
    /// What the generator speaks to it. At first that is its own protocol.
    pub(crate) protocol: Protocol,
    /// The first line of its `--version`.
    pub(crate) version: String,
}

impl Peer {
    pub(crate) fn start(site: Site) -> Result<Self> {
        if site.entrant.kind == Kind::Postgres {
            postgres::create(&site)?;
        }
        let version = output_of(bare_command(&locate(&site.entrant)?).arg("--version"));
        let version = version.unwrap_or_default().lines().next().unwrap_or_default().to_owned();
        let (process, port) = launch(&site)?;
        let protocol = match site.entrant.kind {
            Kind::Kv | Kind::Postgres => Protocol::Kv,
            Kind::Valkey => Protocol::Resp,
            Kind::Etcd => Protocol::Grpc,
        };
        Ok(Self { process, port, site, protocol, version })
    }

    /// Stops it cleanly, starts it, and gives the time from that start to its first answer, which
    /// must be that it holds `keys` keys.
    pub(crate) fn restart(&mut self, keys: u64) -> Result<Duration> {
        self.process.stop();
        let start = Instant::now();
        (self.process, self.port) = launch(&self.site)?;
        let found = match self.site.entrant.kind {
            Kind::Valkey => valkey::count_keys(self.port)?,
            _ => self.client()?.status()?.keys,
        };
        ensure!(found == keys, "it holds {found} keys after a restart, not {keys}");
        Ok(start.elapsed())
    }

    /// Stores every key that `plan` picks from.
    pub(crate) fn fill(&mut self, plan: &Plan) -> Result<()> {
        eprintln!("  storing {} keys in {}", plan.keys.unwrap_or(0), self.site.entrant.label);
        match self.site.entrant.kind {
            Kind::Postgres => pgbench::fill(plan, &self.site, self.port)?,
            _ => Plan { progress: true, ..plan.clone() }.fill(&self.endpoint()?)?,
        }
        self.settle()
    }

    /// Runs the plans at once, and gives a tally for each.
    pub(crate) fn run_together(&self, plans: &[Plan]) -> Result<Vec<Tally>> {
        match self.site.entrant.kind {
            Kind::Postgres => Ok(vec![pgbench::run(&plans[0], &self.site, self.port)?]),
            _ => {
                let tallies = run_together(plans, &self.endpoint()?, None)?;
                tallies.into_iter().map(Tally::finished).collect()
            }
        }
    }

    pub(crate) fn run(&self, plan: &Plan) -> Result<Tally> {
        Ok(self.run_together(std::slice::from_ref(plan))?.remove(0))
    }

    /// Has it replace its log by a snapshot.
    pub(crate) fn compact(&mut self) -> Result<()> {
        match self.site.entrant.kind {
            Kind::Valkey => valkey::rewrite_log(&mut self.process, self.port)?,
            _ => _ = self.client()?.compact()?,
        }
        self.settle()
    }

    /// Waits until it is idle, so that work that it deferred does not fall into another's turn.
    pub(crate) fn settle(&mut self) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            let shipped = self.has_shipped()?;
            let before = self.counters()?;
            sleep(IDLE_TIME);
            interrupt::check()?;
            let family = gauges::family(self.process.id())?;
            if shipped
                && Counters::of(&family) == before
                && !family.into_iter().any(gauges::is_active)
            {
                return self.process.ensure_running();
            }
        }
        bail!("it is still busy {PATIENCE:?} after its work ended")
    }

    /// An archive rests between its uploads, which must not pass for being idle.
    fn has_shipped(&self) -> Result<bool> {
        if !self.site.entrant.has("--archive") {
            return Ok(true);
        }
        let status = self.client()?.status()?;
        Ok(status.archive.is_none_or(|archive| archive.version >= Some(status.version)))
    }

    /// For requests to our own server that are not timed.
    pub(crate) fn client(&self) -> Result<Client> {
        Ok(self.endpoint()?.client.with_timeout(PATIENCE))
    }

    /// Has our own server do `ops`, in the largest transactions that it takes.
    pub(crate) fn commit(&self, mut ops: impl Iterator<Item = Op>) -> Result<()> {
        let client = self.client()?;
        while let Some(first) = ops.next() {
            interrupt::check()?;
            let rest = ops.by_ref().take(MAX_TXN_ITEMS - 1);
            client.txn(&Txn::new([], [first].into_iter().chain(rest).collect::<Vec<_>>()))?;
        }
        Ok(())
    }

    pub(crate) fn counters(&self) -> Result<Counters> {
        Ok(Counters::of(&gauges::family(self.process.id())?))
    }

    pub(crate) fn resident_mib(&self) -> Result<f64> {
        gauges::memory_mib(self.process.id(), "VmRSS:")
    }

    /// What the kernel cannot take back from it: all but the pages of files.
    pub(crate) fn anonymous_mib(&self) -> Result<f64> {
        gauges::memory_mib(self.process.id(), "RssAnon:")
    }

    /// The highest since it started.
    pub(crate) fn peak_resident_mib(&self) -> Result<f64> {
        gauges::memory_mib(self.process.id(), "VmHWM:")
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let url = format!("http://127.0.0.1:{}", self.port);
        let mut endpoint = Endpoint::new(&url, self.site.token.as_deref(), None)?;
        endpoint.protocol = self.protocol;
        Ok(endpoint)
    }
}
