//! Many calls in flight on few connections: etcd's protocol beside etcd, and our own beside Valkey.
//!
//! A load is named by its connections × the calls in flight on each.

use anyhow::Result;
use indicatif::HumanCount;

use crate::compare::lab::{Lab, entrant_row};
use crate::compare::peers::{Kind, Peer};
use crate::compare::report::{Case, Metric, Role, Row};
use crate::compare::turn;
use crate::generator::{Plan, Protocol, WATCHED_FOLDERS, Workload};

/// The most that these stores hold.
const KEYS: u64 = 300_000;
/// How often each key is stored before memory is measured, since etcd keeps every revision.
const FILLS: usize = 3;
/// The size of an object of Kubernetes.
const OBJECT_BYTES: usize = 1024;

pub(super) fn etcd(lab: &Lab) -> Result<()> {
    let data = plan(lab, Workload::Put, 1, 1);
    let (mut peers, mut rows) = (Vec::new(), Vec::new());
    for entrant in lab.entrants(&["kvgroup", "etcd"], &[Kind::Kv, Kind::Etcd])? {
        let mut peer = lab.start(&entrant)?;
        peer.protocol = Protocol::Grpc;
        (0..FILLS).try_for_each(|_| peer.fill(&data))?;
        rows.push(entrant_row(&peer));
        peers.push(peer);
    }

    let mut memory = rows.clone();
    for (peer, row) in peers.iter().zip(&mut memory) {
        row.add(vec![
            (Metric::ResidentMib, peer.resident_mib()?),
            (Metric::AnonymousMib, peer.anonymous_mib()?),
        ]);
    }
    let keys = HumanCount(data.keys.unwrap_or_default());
    lab.record(Case::new(format!("{keys} keys, each written {FILLS} times"), memory));

    let updates = Plan { value_bytes: Some(OBJECT_BYTES), ..plan(lab, Workload::Update, 8, 32) };
    for (subject, plan) in [
        ("puts", plan(lab, Workload::Put, 1, 1)),
        ("puts", plan(lab, Workload::Put, 64, 1)),
        ("puts", plan(lab, Workload::Put, 1, 64)),
        ("puts", plan(lab, Workload::Put, 8, 32)),
        ("gets", plan(lab, Workload::Get, 8, 32)),
        ("serializable gets", plan(lab, Workload::SerializableGet, 8, 32)),
        (&format!("updates of 1 KiB with {WATCHED_FOLDERS} watchers"), updates),
    ] {
        lab.race(&format!("{subject}, {}", shape(&plan)), rows.clone(), |index| {
            turn::measure(&mut peers[index], std::slice::from_ref(&plan))
        })?;
    }
    Ok(())
}

/// Each entrant has a row for each shape, and the first row is compared with all the others.
pub(super) fn http2(lab: &Lab) -> Result<()> {
    let plans = [plan(lab, Workload::Put, 8, 32), plan(lab, Workload::Put, 256, 1)];
    let entrants = lab.entrants(&["kvgroup", "valkey"], &[Kind::Kv, Kind::Valkey])?;
    let peers = entrants.iter().map(|entrant| lab.start_filled(entrant, &plans[0]));
    let mut peers = peers.collect::<Result<Vec<_>>>()?;
    let row = |peer: &Peer, plan| {
        let label = format!("{}, {}", peer.site.entrant.label, shape(plan));
        Row { label, role: Role::Rival, ..entrant_row(peer) }
    };
    let rows = peers.iter().flat_map(|peer| plans.iter().map(move |plan| row(peer, plan)));
    lab.race("puts", rows.collect(), |index| {
        let plan = &plans[index % plans.len()];
        turn::measure(&mut peers[index / plans.len()], std::slice::from_ref(plan))
    })
}

fn plan(lab: &Lab, workload: Workload, connections: u32, depth: u32) -> Plan {
    let keys = Some(lab.settings.keys.min(KEYS));
    Plan { keys, depth, ..lab.plan(workload, connections * depth) }
}

fn shape(plan: &Plan) -> String {
    format!("{} × {}", plan.clients / plan.depth, plan.depth)
}
