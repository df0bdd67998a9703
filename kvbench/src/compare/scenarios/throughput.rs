//! Entrants that take turns at the same closed loop, at several client counts.
//!
//! Each server is filled once for a disk and a kind of data, and lives through all client counts
//! and rounds. That is fair because the work only overwrites: the store keeps its size.

use std::time::Duration;

use anyhow::Result;

use crate::compare::lab::{
    CLOUD_SYNC, KEY_BYTES, Lab, SHORT_KEY_BYTES, SLOW_SYNC, case_name, entrant_row, key_prefix,
};
use crate::compare::peers::Kind::{Etcd, Kv, Postgres, Valkey};
use crate::compare::peers::{Entrant, Peer};
use crate::compare::report::{Case, Role};
use crate::compare::turn;
use crate::generator::{KEY_DIGITS, Plan, Workload};

const SWEEP: &[u32] = &[1, 8, 64, 256];
const ROUND_TRIP: Duration = Duration::from_millis(1);
const LARGE_STORE_BYTES: usize = 256 << 20;

/// The same work for every entrant.
#[derive(Clone)]
struct Race {
    entrants: Vec<Entrant>,
    /// The load, but for its count of clients. The stores are filled with its keys.
    plan: Plan,
    clients: &'static [u32],
    sync_time: Option<Duration>,
    /// Whether as many readers run beside it.
    readers: bool,
    /// Whether its cases are the points of the scenario's plots.
    plotted: bool,
}

pub(super) fn writes(lab: &Lab) -> Result<()> {
    let default = ["kvgroup", "kvd", "valkey", "etcd", "postgres"];
    let entrants = lab.entrants(&default, &[Kv, Valkey, Etcd, Postgres])?;
    Race::new(lab, entrants, Workload::Put, SWEEP).run_with_each_key(lab, &[64])
}

pub(super) fn cloud_writes(lab: &Lab) -> Result<()> {
    let entrants = lab.entrants(&["kvgroup", "valkey"], &[Kv, Valkey, Postgres])?;
    Race { sync_time: Some(CLOUD_SYNC), ..Race::new(lab, entrants, Workload::Put, SWEEP) }.run(lab)
}

pub(super) fn slow_writes(lab: &Lab) -> Result<()> {
    let default = ["kvgroup", "kvd", "valkey", "postgres"];
    let entrants = lab.entrants(&default, &[Kv, Valkey, Postgres])?;
    Race { sync_time: Some(SLOW_SYNC), ..Race::new(lab, entrants, Workload::Put, SWEEP) }.run(lab)
}

pub(super) fn distant_writes(lab: &Lab) -> Result<()> {
    let mut race = Race::against_valkey(lab, Workload::Put, SWEEP)?;
    race.plan.round_trip = Some(ROUND_TRIP);
    race.run_on_each_disk(lab, &[Some(CLOUD_SYNC), Some(SLOW_SYNC)])
}

pub(super) fn mixed(lab: &Lab) -> Result<()> {
    let race = Race { readers: true, ..Race::against_valkey(lab, Workload::Put, &[8])? };
    race.run_on_each_disk(lab, &[None, Some(CLOUD_SYNC), Some(SLOW_SYNC)])
}

pub(super) fn txn(lab: &Lab) -> Result<()> {
    Race::against_valkey(lab, Workload::Txn, &[16])?.run_with_each_key(lab, &[16])
}

pub(super) fn reads(lab: &Lab) -> Result<()> {
    Race::against_valkey(lab, Workload::Get, &[64])?.run_with_each_key(lab, &[64])
}

pub(super) fn large_values(lab: &Lab) -> Result<()> {
    let mut race = Race { plotted: false, ..Race::against_valkey(lab, Workload::Put, &[64])? };
    [16 << 10, 256 << 10].into_iter().try_for_each(|bytes| {
        race.plan.value_bytes = Some(bytes);
        race.plan.keys = Some(lab.settings.keys.min((LARGE_STORE_BYTES / bytes) as u64));
        race.run(lab)
    })
}

pub(super) fn cas(lab: &Lab) -> Result<()> {
    let entrants = lab.entrants(&["kvgroup", "postgres"], &[Kv, Postgres])?;
    let mut peers = entrants.iter().map(|it| lab.start(it)).collect::<Result<Vec<_>>>()?;
    if entrants[0].kind == Kv {
        let plain =
            Entrant { label: format!("{}, PUTs", entrants[0].label), ..entrants[0].clone() };
        peers.push(lab.start_filled(&plain, &lab.plan(Workload::Put, 1))?);
    }
    for clients in lab.clients(&[64, 256]) {
        let appends = [Plan { keys: None, ..lab.plan(Workload::Cas, clients) }];
        let puts = [lab.plan(Workload::Put, clients)];
        let name = case_name("appends", clients);
        let mut rows: Vec<_> = peers.iter().map(entrant_row).collect();
        rows[entrants.len()..].iter_mut().for_each(|row| row.role = Role::Rival);
        lab.rounds(&name, &mut rows, |index| {
            turn::measure(&mut peers[index], if index < entrants.len() { &appends } else { &puts })
        })?;
        lab.record(Case { clients: Some(clients), ..Case::new(name, rows) });
    }
    Ok(())
}

impl Race {
    fn new(lab: &Lab, entrants: Vec<Entrant>, work: Workload, clients: &'static [u32]) -> Self {
        let plan = lab.plan(work, 1);
        Self { entrants, plan, clients, sync_time: None, readers: false, plotted: true }
    }

    fn against_valkey(lab: &Lab, work: Workload, clients: &'static [u32]) -> Result<Self> {
        Ok(Self::new(lab, lab.entrants(&["kvgroup", "valkey"], &[Kv, Valkey])?, work, clients))
    }

    /// Key lengths after the first run only at `later_clients`, and are not plotted.
    fn run_with_each_key(mut self, lab: &Lab, later_clients: &'static [u32]) -> Result<()> {
        for key_bytes in lab.key_bytes(&[KEY_BYTES, SHORT_KEY_BYTES]) {
            self.plan.key_prefix = key_prefix(key_bytes);
            self.run(lab)?;
            (self.clients, self.plotted) = (later_clients, false);
        }
        Ok(())
    }

    fn run_on_each_disk(&self, lab: &Lab, sync_times: &[Option<Duration>]) -> Result<()> {
        let on = |&sync_time| Self { sync_time, plotted: false, ..self.clone() };
        sync_times.iter().map(on).try_for_each(|race| race.run(lab))
    }

    fn run(&self, lab: &Lab) -> Result<()> {
        let mut peers = Vec::new();
        for entrant in &self.entrants {
            let mut peer = Peer::start(lab.site(entrant, self.sync_time)?)?;
            peer.fill(&self.plan)?;
            peers.push(peer);
        }
        for clients in lab.clients(self.clients) {
            let mut plans = vec![Plan { clients, ..self.plan.clone() }];
            if self.readers {
                plans.push(Plan { workload: Workload::Get, ..plans[0].clone() });
            }
            let name = case_name(&self.conditions(), clients);
            let mut rows: Vec<_> = peers.iter().map(entrant_row).collect();
            lab.rounds(&name, &mut rows, |index| turn::measure(&mut peers[index], &plans))?;
            lab.record(Case { clients: self.plotted.then_some(clients), ..Case::new(name, rows) });
        }
        Ok(())
    }

    fn conditions(&self) -> String {
        let mut text = format!("{}-byte keys", self.plan.key_prefix.len() + KEY_DIGITS);
        if let Some(bytes @ 1024..) = self.plan.value_bytes {
            text += &format!(", {} KiB values", bytes >> 10);
        }
        if let Some(time) = self.sync_time {
            text += &format!(", {} ms syncs", time.as_micros() as f64 / 1000.0);
        }
        text
    }
}
