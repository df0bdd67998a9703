//! The questions that a comparison answers.
//!
//! Some race the entrants against each other. The rest compare each entrant with itself, with one
//! thing changed. A scenario's comment here is its description in `--help` and in the results.

mod access;
mod archive;
mod budgets;
mod bystander;
mod footprint;
mod multiplexing;
mod past;
mod queue;
mod streams;
mod throughput;

use anyhow::Result;
use clap::ValueEnum;

use super::lab::Lab;
use super::peers::{Entrant, Kind};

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
    /// Appends to 4,096 compare-and-set logs, beside plain writes and PostgreSQL
    Cas,
    /// etcd's protocol beside etcd: memory, puts, gets and Kubernetes' update
    Etcd,
    /// Single writes over HTTP/2 and HTTP/1.1, beside Valkey with and without pipelining
    Http2,
    /// Restart time, and memory after a restart
    Footprint,
    /// How late keys are swept while clients store short-lived ones, also in a 64 MiB container
    Expiry,
    /// Whether heavy requests get the server killed in a container of 64, 128 or 256 MiB
    Containers,
    /// Reads and writes with tokens and their counters, and with the access log as well
    Access,
    /// A bystander's latency, also on new connections, beside each of ten heavy clients
    Bystander,
    /// One key's history, and watchers that resume, over 1 GiB of log on disk
    Past,
    /// Pairs of a claim and its delete beside plain writes, on a short, a long and a delayed queue
    Queue,
    /// Single writes with and without an archive, and how far it lags
    Archive,
    /// Single writes that wait for the archive, alone and with a standby, when a request takes 20 ms more
    ArchiveWait,
    /// How soon writes resume on a standby after a kill and a stop, for a tiny store and 1 GiB
    Failover,
}

impl Scenario {
    /// Its name and its description.
    pub(super) fn describe(&self) -> (String, String) {
        let value = self.to_possible_value().expect("no scenario is skipped");
        (value.get_name().to_owned(), value.get_help().cloned().unwrap_or_default().to_string())
    }

    pub(super) fn run(self, lab: &Lab) -> Result<()> {
        let each = |part: fn(&Lab, &Entrant) -> Result<()>| {
            lab.entrants(&["kvgroup"], &[Kind::Kv])?.iter().try_for_each(|it| part(lab, it))
        };
        match self {
            Self::Writes => throughput::writes(lab),
            Self::CloudWrites => throughput::cloud_writes(lab),
            Self::SlowWrites => throughput::slow_writes(lab),
            Self::DistantWrites => throughput::distant_writes(lab),
            Self::Mixed => throughput::mixed(lab),
            Self::Txn => throughput::txn(lab),
            Self::Reads => throughput::reads(lab),
            Self::LargeValues => throughput::large_values(lab),
            Self::Cas => throughput::cas(lab),
            Self::Etcd => multiplexing::etcd(lab),
            Self::Http2 => multiplexing::http2(lab),
            Self::Past => each(past::run),
            Self::Footprint => footprint::restarts(lab),
            Self::Expiry => each(budgets::expiry),
            Self::Containers => each(budgets::containers),
            Self::Access => access::run(lab),
            Self::Bystander => each(bystander::run),
            Self::Queue => each(queue::run),
            Self::Archive => each(archive::shipping),
            Self::Failover => each(archive::failover),
            Self::ArchiveWait => each(archive::waiting),
        }
    }
}
