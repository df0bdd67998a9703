//! What watchers cost the writers: when they are idle, when all want every write, and when they
//! have stopped reading.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::streams::{read_until, watch};
use crate::compare::lab::{Lab, variant_rows};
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
    let rows = variant_rows(&peers[0], &["no watchers", "1,000 watchers"]);
    lab.sweep(&entrant.label, &[64], &rows, |index, clients| {
        turn::measure(&mut peers[index], &[lab.plan(Workload::Put, clients)])
    })
}

pub(super) fn fan_out(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let mut peer = lab.start(entrant)?;
    lab.race(&entrant.label, variant_rows(&peer, &["no watchers", "5,000 watchers"]), |index| {
        let figures = write_to_watchers(lab, &peer, [0, 5000][index]);
        peer.settle().and(figures)
    })
}

/// A server could keep the writer fast by not delivering. So this also times how long the last
/// watcher lags, and counts one that never catches up as failed.
fn write_to_watchers(lab: &Lab, peer: &Peer, count: usize) -> Result<Figures> {
    let watchers = (0..count).map(|_| watch(peer, &format!("?prefix={WATCHED}")));
    let watchers = watchers.collect::<Result<Vec<_>>>()?;
    let few_keys = lab.small_plan(Workload::Put, 1);
    // A closed loop, whose writes share their syncs with the writer's and so meet every fan-out.
    let bystander = Plan { pace: Pace::For(turn::UNTIL_STOPPED), ..few_keys.clone() };
    let writer = Plan { key_prefix: WATCHED.into(), ..few_keys };
    thread::scope(|scope| {
        let reader =
            scope.spawn(|| read_until(watchers, LAST_KEY, lab.settings.turn + DELIVERY_TIME));
        let write = || Ok(turn::read(&peer.run(&writer)?, &[Metric::PerSecond]));
        let mut figures =
            turn::during(peer, &[(bystander, &[Metric::PutP50Ms, Metric::PutP99Ms])], write)?;
        let end = Instant::now();
        peer.client()?.put(LAST_KEY, "")?;
        let missed = reader.join().expect("reading does not panic")?;
        figures.push((Metric::RecoverySeconds, end.elapsed().as_secs_f64()));
        figures.push((Metric::Failed, missed as f64));
        Ok(figures)
    })
}

pub(super) fn stalled(lab: &Lab, entrant: &Entrant) -> Result<()> {
    // 256 MiB in all, so that the watchers fall well out of the default history.
    let plan = Plan::new(Workload::Put, 4, Pace::Each(64));
    let plan = Plan { keys: Some(16), value_bytes: Some(1 << 20), ..plan };
    let mut peers = [lab.start(entrant)?, lab.start(entrant)?];
    let rows = variant_rows(&peers[0], &["no watchers", "20 stalled watchers"]);
    lab.race(&entrant.label, rows, |index| {
        let peer = &mut peers[index];
        let watchers = (0..[0, 20][index]).map(|_| watch(peer, "")).collect::<Result<Vec<_>>>()?;
        let (tally, memory) = read_while(|| peer.resident_mib(), || peer.run(&plan))?;
        drop(watchers);
        peer.settle()?;
        let memory = vec![(Metric::PeakResidentMib, memory.peak())];
        Ok([memory, turn::read(&tally, &[Metric::PerSecond])].concat())
    })
}
