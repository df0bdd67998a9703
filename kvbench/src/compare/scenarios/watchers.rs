//! What watchers cost the writers: when they are idle, when all want every write, and when they
//! have stopped reading.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::streams::{read_until, watch};
use crate::compare::lab::{Lab, case_name, variant_row};
use crate::compare::peers::gauges::read_while;
use crate::compare::peers::{Entrant, Peer};
use crate::compare::report::{Figures, Metric};
use crate::compare::turn;
use crate::generator::{Pace, Plan, Workload};

const WATCHED: &str = "watched/";
/// The last write of a turn. A watcher that has seen it has seen them all.
const LAST_KEY: &str = "watched/last";
const DELIVERY_TIME: Duration = Duration::from_secs(30);

pub(super) fn idle(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let data = lab.plan(Workload::Put, 1);
    let mut peers = [lab.start_filled(entrant, &data)?, lab.start_filled(entrant, &data)?];
    let watchers = (0..1000).map(|number| watch(&peers[1], &format!("?prefix=idle/{number}/")));
    let _watchers = watchers.collect::<Result<Vec<_>>>()?;
    for clients in lab.clients(&[64]) {
        let rows = ["no watchers", "1,000 watchers"].map(|label| variant_row(&peers[0], label));
        lab.race(&case_name(&entrant.label, clients), rows.into(), |index| {
            turn::measure(&mut peers[index], &[lab.plan(Workload::Put, clients)])
        })?;
    }
    Ok(())
}

pub(super) fn fan_out(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let mut peer = lab.start(entrant)?;
    let rows = ["no watchers", "5,000 watchers"].map(|label| variant_row(&peer, label));
    lab.race(&entrant.label, rows.into(), |index| {
        let figures = write_to_watchers(lab, &peer, [0, 5000][index]);
        peer.settle().and(figures)
    })
}

/// A server could keep the writer fast by not delivering. So this also times how long the last
/// watcher lags, and counts one that never catches up as failed.
fn write_to_watchers(lab: &Lab, peer: &Peer, count: usize) -> Result<Figures> {
    let watchers = (0..count).map(|_| watch(peer, &format!("?prefix={WATCHED}")));
    let watchers = watchers.collect::<Result<Vec<_>>>()?;
    let few_keys = Plan { keys: Some(1000), ..lab.plan(Workload::Put, 1) };
    // A closed loop, whose writes share their syncs with the writer's and so meet every fan-out.
    let bystander = Plan { pace: Pace::For(turn::UNTIL_STOPPED), ..few_keys.clone() };
    let writer = Plan { key_prefix: WATCHED.into(), ..few_keys };
    thread::scope(|scope| {
        let reader =
            scope.spawn(|| read_until(watchers, LAST_KEY, lab.settings.turn + DELIVERY_TIME));
        let (puts, writes) = turn::during(peer, &[bystander], || peer.run(&writer))?;
        let end = Instant::now();
        peer.client()?.put(LAST_KEY, "")?;
        let missed = reader.join().expect("reading does not panic")?;
        Ok(vec![
            (Metric::PerSecond, writes.per_second(writes.writes)),
            (Metric::PutP50Ms, puts[0].latency_ms(0.5)),
            (Metric::PutP99Ms, puts[0].latency_ms(0.99)),
            (Metric::RecoverySeconds, end.elapsed().as_secs_f64()),
            (Metric::Failed, (writes.failed() + puts[0].failed() + missed as u64) as f64),
        ])
    })
}

pub(super) fn stalled(lab: &Lab, entrant: &Entrant) -> Result<()> {
    // 256 MiB in all, so that the watchers fall well out of the default history.
    let plan = Plan::new(Workload::Put, 4, Pace::Each(64));
    let plan = Plan { keys: Some(16), value_bytes: Some(1 << 20), ..plan };
    let mut peers = [lab.start(entrant)?, lab.start(entrant)?];
    let rows = ["no watchers", "20 stalled watchers"].map(|label| variant_row(&peers[0], label));
    lab.race(&entrant.label, rows.into(), |index| {
        let peer = &mut peers[index];
        let watchers = (0..[0, 20][index]).map(|_| watch(peer, "")).collect::<Result<Vec<_>>>()?;
        let (tally, memory) = read_while(|| peer.resident_mib(), || peer.run(&plan))?;
        drop(watchers);
        peer.settle()?;
        Ok(vec![
            (Metric::PeakResidentMib, memory.peak()),
            (Metric::PerSecond, tally.per_second(tally.writes)),
            (Metric::Failed, tally.failed() as f64),
        ])
    })
}
