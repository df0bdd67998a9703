//! What watchers cost the writers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{case_name, standard_job, variant_row};
use crate::compare::entrant::Entrant;
use crate::compare::gauges::read_while;
use crate::compare::lab::Lab;
use crate::compare::peers::Peer;
use crate::compare::report::{Case, Metric};
use crate::generator::{Pace, Plan, Workload};

pub(super) fn idle(lab: &Lab, entrant: &Entrant, cases: &mut Vec<Case>) -> Result<()> {
    let mut peers = [Peer::start(lab, entrant, None)?, Peer::start(lab, entrant, None)?];
    let watchers = (0..1000).map(|number| watch(&peers[1], &format!("?prefix=idle/{number}/")));
    let _watchers = watchers.collect::<Result<Vec<_>>>()?;
    for clients in lab.clients(&[64]) {
        let name = case_name(entrant, clients);
        let mut rows = ["no watchers", "1,000 watchers"].map(|label| variant_row(&peers[0], label));
        let job = standard_job(lab, clients);
        lab.interleave(&name, &mut rows, |index| job.run(&mut peers[index]))?;
        cases.push(Case::new(name, rows.into()));
    }
    Ok(())
}

pub(super) fn stalled(lab: &Lab, entrant: &Entrant, cases: &mut Vec<Case>) -> Result<()> {
    // 256 MiB in all, so that the watchers fall well out of the default history.
    let plan = Plan::new(Workload::Put, 4, Pace::Each(64));
    let plan = Plan { keys: Some(16), value_bytes: Some(1 << 20), ..plan };
    let mut peers = [Peer::start(lab, entrant, None)?, Peer::start(lab, entrant, None)?];
    let mut rows =
        ["no watchers", "20 stalled watchers"].map(|label| variant_row(&peers[0], label));
    lab.interleave(&entrant.label, &mut rows, |index| {
        let peer = &mut peers[index];
        let watchers = (0..[0, 20][index]).map(|_| watch(peer, "")).collect::<Result<Vec<_>>>()?;
        let write = || plan.run(&peer.endpoint()?, None)?.finished();
        let (tally, memory) = read_while(|| peer.resident_mib(), write)?;
        drop(watchers);
        peer.settle()?;
        Ok(vec![
            (Metric::PeakResidentMib, memory.peak()),
            (Metric::PerSecond, tally.per_second(tally.writes)),
            (Metric::Failed, tally.failed() as f64),
        ])
    })?;
    cases.push(Case::new(&entrant.label, rows.into()));
    Ok(())
}

/// Opens a watch, and reads no more of it than its status.
fn watch(peer: &Peer, query: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", peer.port))?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    stream.write_all(
        format!("GET /v1/watch{query} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").as_bytes(),
    )?;
    let mut status = [0; 12];
    stream.read_exact(&mut status)?;
    ensure!(status.ends_with(b" 200"), "a watch was refused: {}", status.escape_ascii());
    Ok(stream)
}
