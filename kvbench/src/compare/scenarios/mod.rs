//! The questions that a comparison answers.

mod compaction;
mod footprint;
mod overload;
mod throughput;
mod timeline;
mod watchers;

use anyhow::Result;
use clap::ValueEnum;

use super::drivers::Job;
use super::entrant::{Entrant, Kind};
use super::lab::Lab;
use super::peers::Peer;
use super::report::{Case, Role, Row};
use crate::generator::Workload;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(super) enum Scenario {
    /// Single writes on the real disk
    Writes,
    /// Single writes when a sync takes 5.4 ms
    SlowWrites,
    /// Puts in transactions of 100, and in Valkey's pipelines of 100
    Txn,
    /// Reads of stored keys
    Reads,
    /// Pairs of a write and a read of the same key
    WriteRead,
    /// Appends to 4,096 compare-and-set logs, beside plain writes and PostgreSQL
    Cas,
    /// Restart time, and memory after a restart
    Footprint,
    /// Restart time, memory and single writes with ten times the keys, after a compaction
    Scale,
    /// Single writes with and without 1,000 idle watchers on other keys
    Watchers,
    /// Memory under 1 MiB values with and without 20 watchers that do not read
    StalledWatchers,
    /// The size of the directory under 2 GiB of overwrites on 10 MiB of live data
    DiskUse,
    /// Write latency and memory while every key is snapshotted
    Snapshot,
    /// Write latency while a log with as many entries as there are keys is truncated
    Truncation,
    /// An open loop that rises to 3 times capacity and falls again, with 5.4 ms syncs of 8 writes
    Ramp,
    /// An open loop at half capacity while the disk stalls for 5 s, with 5.4 ms syncs of 8 writes
    Stall,
    /// Single writes from 5,000 connections
    Connections,
}

/// One entrant's part in a scenario that compares each with itself.
type Part = fn(&Lab, &Entrant, &mut Vec<Case>) -> Result<()>;

impl Scenario {
    pub(super) fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub(super) fn about(self) -> String {
        self.to_possible_value()
            .and_then(|value| Some(value.get_help()?.to_string()))
            .unwrap_or_default()
    }

    /// Adds each case as soon as it is measured, so that an error loses none of them.
    pub(super) fn run(self, lab: &Lab, cases: &mut Vec<Case>) -> Result<()> {
        let mut each = |kinds: &[Kind], part: Part| {
            let entrants = lab.entrants(&["kvgroup"], kinds)?;
            entrants.iter().try_for_each(|entrant| part(lab, entrant, cases))
        };
        match self {
            Self::Scale => each(&[Kind::Kv, Kind::Valkey], footprint::scale),
            Self::Watchers => each(&[Kind::Kv], watchers::idle),
            Self::StalledWatchers => each(&[Kind::Kv], watchers::stalled),
            Self::DiskUse => each(&[Kind::Kv], compaction::disk_use),
            Self::Snapshot => each(&[Kind::Kv], compaction::snapshot),
            Self::Truncation => each(&[Kind::Kv], compaction::truncation),
            Self::Ramp => each(&[Kind::Kv], overload::ramp),
            Self::Stall => each(&[Kind::Kv], overload::stall),
            Self::Connections => each(&[Kind::Kv], overload::connections),
            Self::Writes => throughput::writes(lab, cases),
            Self::SlowWrites => throughput::slow_writes(lab, cases),
            Self::Txn => throughput::txn(lab, cases),
            Self::Reads => throughput::reads(lab, cases),
            Self::WriteRead => throughput::write_read(lab, cases),
            Self::Cas => throughput::cas(lab, cases),
            Self::Footprint => footprint::restarts(lab, cases),
        }
    }
}

/// Single writes, by the peer's usual client.
fn standard_job(lab: &Lab, clients: u32) -> Job {
    let (keys, seconds) = (lab.args.keys, lab.args.seconds);
    Job { workload: Workload::Put, by_kvbench: false, clients, keys, seconds }
}

/// The row of an entrant that is compared with other entrants.
fn entrant_row(peer: &Peer) -> Row {
    let entrant = &peer.site.entrant;
    let role = if entrant.is_kvgroup() { Role::Variant } else { Role::Rival };
    Row { role, ..variant_row(peer, &entrant.label) }
}

/// The row of an entrant that is compared with itself.
fn variant_row(peer: &Peer, label: &str) -> Row {
    Row { version: peer.version(), ..Row::new(label, Role::Variant) }
}

fn count_of_clients(clients: u32) -> String {
    format!("{clients} client{}", if clients == 1 { "" } else { "s" })
}

/// The name of a case in which an entrant is compared with itself.
fn case_name(entrant: &Entrant, clients: u32) -> String {
    format!("{}, {}", entrant.label, count_of_clients(clients))
}
