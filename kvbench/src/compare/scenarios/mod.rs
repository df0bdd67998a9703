//! The questions that a comparison answers.
//!
//! Some race the entrants against each other. The rest compare each entrant with itself, with one
//! thing changed. A scenario's comment here is its description in `--help` and in the results.

mod access;
mod archive;
mod budgets;
mod bystander;
mod coordination;
mod footprint;
mod housekeeping;
mod overload;
mod streams;
mod throughput;
mod timeline;
mod watchers;

use anyhow::Result;
use clap::ValueEnum;

use super::lab::Lab;
use super::peers::{Entrant, Kind};
use overload::Overload;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(super) enum Scenario {
    /// Single writes on the real disk
    Writes,
    /// Single writes when a sync takes 1 ms
    CloudWrites,
    /// Single writes when a sync takes 5.4 ms
    SlowWrites,
    /// Single writes on both slow disks, from clients with a round trip of 1 ms
    DistantWrites,
    /// Single writes beside as many readers, on all three disks
    Mixed,
    /// Puts in transactions of 100, and in Valkey's MSET of 100
    Txn,
    /// Reads of stored keys
    Reads,
    /// Single writes of 16 KiB and 256 KiB, on 256 MiB of live data
    LargeValues,
    /// Pairs of a write and a read of the same key
    WriteRead,
    /// Appends to 4,096 compare-and-set logs, beside plain writes and PostgreSQL
    Cas,
    /// Restart time, and memory after a restart
    Footprint,
    /// Ten times the keys: a PUT while the store grows, single writes, restart time and memory
    Scale,
    /// Memory while the store is filled, thinned out, refilled with larger values, and emptied
    Churn,
    /// How late keys are swept while clients store short-lived ones, also in a 64 MiB container
    Expiry,
    /// Whether heavy requests get the server killed in a container of 64, 128 or 256 MiB
    Containers,
    /// Reads with one token in the file, and with 1,000
    Tokens,
    /// Reads on a new connection each, with and without TLS
    Tls,
    /// Single writes with and without 1,000 idle watchers on other keys
    Watchers,
    /// One writer and a bystander's PUT, with 5,000 watchers on the writer's keys
    FanOut,
    /// Memory under 1 MiB values with and without 20 watchers that do not read
    StalledWatchers,
    /// A bystander's latency, also on new connections, beside each of ten heavy clients
    Bystander,
    /// The size of the directory under overwrites of 10 MiB and of 196 MiB of live data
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
    /// 1,000 runs of `kvctl lock` in line for one lock: their order, and the requests of each
    Lock,
    /// Pairs of a claim and its delete beside plain writes, on a short, a long and a delayed queue
    Queue,
    /// What goes to disk while 10,000 leases are renewed once a second, for 10 s
    Leases,
    /// Single writes with and without an archive, and how far it lags
    Archive,
    /// Single writes that wait for the archive, when an upload takes 20 ms more
    ArchiveWait,
    /// A start from the archive, beside a local restart and a plain copy of the archive
    ArchiveRestore,
    /// Memory while a store of 2 GiB is shipped, and while it is restored
    ArchiveMemory,
}

impl Scenario {
    /// Its name and its description.
    pub(super) fn describe(&self) -> (String, String) {
        let value = self.to_possible_value().expect("no scenario is skipped");
        (value.get_name().to_owned(), value.get_help().cloned().unwrap_or_default().to_string())
    }

    pub(super) fn run(self, lab: &Lab) -> Result<()> {
        let each_of = |kinds: &[Kind], part: fn(&Lab, &Entrant) -> Result<()>| {
            lab.entrants(&["kvgroup"], kinds)?.iter().try_for_each(|entrant| part(lab, entrant))
        };
        let each = |part: fn(&Lab, &Entrant) -> Result<()>| each_of(&[Kind::Kv], part);
        match self {
            Self::Writes => throughput::writes(lab),
            Self::CloudWrites => throughput::cloud_writes(lab),
            Self::SlowWrites => throughput::slow_writes(lab),
            Self::DistantWrites => throughput::distant_writes(lab),
            Self::Mixed => throughput::mixed(lab),
            Self::Txn => throughput::txn(lab),
            Self::Reads => throughput::reads(lab),
            Self::LargeValues => throughput::large_values(lab),
            Self::WriteRead => throughput::write_read(lab),
            Self::Cas => throughput::cas(lab),
            Self::Footprint => footprint::restarts(lab),
            Self::Scale => each_of(&[Kind::Kv, Kind::Valkey], footprint::scale),
            Self::Churn => each(footprint::churn),
            Self::Expiry => each(budgets::expiry),
            Self::Containers => each(budgets::containers),
            Self::Tokens => each(access::tokens),
            Self::Tls => each(access::tls),
            Self::Watchers => each(watchers::idle),
            Self::FanOut => each(watchers::fan_out),
            Self::StalledWatchers => each(watchers::stalled),
            Self::Bystander => each(bystander::run),
            Self::DiskUse => each(housekeeping::disk_use),
            Self::Snapshot => each(housekeeping::snapshot),
            Self::Truncation => each(housekeeping::truncation),
            Self::Ramp => each(|lab, entrant| Overload::Ramp.run(lab, entrant)),
            Self::Stall => each(|lab, entrant| Overload::Stall.run(lab, entrant)),
            Self::Connections => each(overload::connections),
            Self::Lock => each(coordination::lock),
            Self::Queue => each(coordination::queue),
            Self::Leases => each(coordination::leases),
            Self::Archive => each(archive::shipping),
            Self::ArchiveWait => each(archive::waiting),
            Self::ArchiveRestore => each(archive::restore),
            Self::ArchiveMemory => each(archive::memory),
        }
    }
}
