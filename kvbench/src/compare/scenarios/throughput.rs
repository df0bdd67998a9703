//! Entrants that take turns at the same work, at several client counts.

use anyhow::Result;

use super::{count_of_clients, entrant_row, standard_job};
use crate::compare::drivers::Job;
use crate::compare::entrant::Entrant;
use crate::compare::entrant::Kind::{Etcd, Kv, Postgres, Valkey};
use crate::compare::lab::Lab;
use crate::compare::peers::Peer;
use crate::compare::report::{Case, Role, Row};
use crate::compare::slow_disk::SlowDisk;
use crate::generator::Workload;

const SWEEP: [u32; 4] = [1, 8, 64, 256];

/// A server of its own, and the work that it gets.
struct Runner {
    peer: Peer,
    workload: Workload,
    by_kvbench: bool,
    /// The label and the role of a row that is not simply its entrant's.
    extra: Option<(String, Role)>,
}

pub(super) fn writes(lab: &Lab, cases: &mut Vec<Case>) -> Result<()> {
    let default = ["kvgroup", "kvd", "valkey", "etcd", "postgres"];
    let entrants = lab.entrants(&default, &[Kv, Valkey, Etcd, Postgres])?;
    let mut runners = start(lab, &entrants, Workload::Put, None)?;
    if lab.args.entrants.is_empty() && entrants[0].kind == Kv {
        runners.push(generated_puts(lab, &entrants[0], Role::Variant)?);
    }
    race(lab, runners, &SWEEP, cases)
}

pub(super) fn slow_writes(lab: &Lab, cases: &mut Vec<Case>) -> Result<()> {
    // etcd makes its system calls without libc, so nothing can stretch its syncs.
    let default = ["kvgroup", "kvd", "valkey", "postgres", "kvgroup --gather"];
    let entrants = lab.entrants(&default, &[Kv, Valkey, Postgres])?;
    let disk = SlowDisk::build(lab.scratch.path())?;
    race(lab, start(lab, &entrants, Workload::Put, Some(&disk))?, &SWEEP, cases)
}

pub(super) fn txn(lab: &Lab, cases: &mut Vec<Case>) -> Result<()> {
    let entrants = lab.entrants(&["kvgroup", "valkey"], &[Kv, Valkey])?;
    race(lab, start(lab, &entrants, Workload::Txn, None)?, &[16], cases)
}

pub(super) fn reads(lab: &Lab, cases: &mut Vec<Case>) -> Result<()> {
    let entrants = lab.entrants(&["kvgroup", "valkey"], &[Kv, Valkey])?;
    let mut runners = start(lab, &entrants, Workload::Get, None)?;
    runners.iter_mut().try_for_each(|runner| runner.peer.fill(lab.args.keys))?;
    race(lab, runners, &[64], cases)
}

pub(super) fn write_read(lab: &Lab, cases: &mut Vec<Case>) -> Result<()> {
    let entrants = lab.entrants(&["kvgroup"], &[Kv])?;
    race(lab, start(lab, &entrants, Workload::WriteRead, None)?, &[1, 8, 64], cases)
}

pub(super) fn cas(lab: &Lab, cases: &mut Vec<Case>) -> Result<()> {
    let entrants = lab.entrants(&["kvgroup", "postgres"], &[Kv, Postgres])?;
    let mut runners = start(lab, &entrants, Workload::Cas, None)?;
    if entrants[0].kind == Kv {
        runners.push(generated_puts(lab, &entrants[0], Role::Rival)?);
    }
    race(lab, runners, &[64, 256], cases)
}

fn start(
    lab: &Lab,
    entrants: &[Entrant],
    workload: Workload,
    slow: Option<&SlowDisk>,
) -> Result<Vec<Runner>> {
    // In these a request depends on the one before, which `wrk` cannot follow.
    let by_kvbench = matches!(workload, Workload::WriteRead | Workload::Cas);
    let peers = entrants.iter().map(|entrant| Peer::start(lab, entrant, slow));
    peers.map(|peer| Ok(Runner { peer: peer?, workload, by_kvbench, extra: None })).collect()
}

/// Single writes by this program's own generator.
fn generated_puts(lab: &Lab, entrant: &Entrant, role: Role) -> Result<Runner> {
    Ok(Runner {
        peer: Peer::start(lab, entrant, None)?,
        workload: Workload::Put,
        by_kvbench: true,
        extra: Some((format!("{}, kvbench PUTs", entrant.label), role)),
    })
}

fn race(lab: &Lab, mut runners: Vec<Runner>, sweep: &[u32], cases: &mut Vec<Case>) -> Result<()> {
    for clients in lab.clients(sweep) {
        let name = count_of_clients(clients);
        let mut rows: Vec<_> = runners.iter().map(Runner::row).collect();
        lab.interleave(&name, &mut rows, |index| {
            let Runner { ref mut peer, workload, by_kvbench, .. } = runners[index];
            Job { workload, by_kvbench, ..standard_job(lab, clients) }.run(peer)
        })?;
        cases.push(Case { clients: Some(clients), ..Case::new(name, rows) });
    }
    Ok(())
}

impl Runner {
    fn row(&self) -> Row {
        match self.extra.clone() {
            Some((label, role)) => Row { label, role, ..entrant_row(&self.peer) },
            None => entrant_row(&self.peer),
        }
    }
}
