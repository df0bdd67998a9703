//! More than the server can take.

use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::Result;

use super::timeline::Timeline;
use super::{case_name, standard_job, variant_row};
use crate::compare::entrant::Entrant;
use crate::compare::gauges::read_while;
use crate::compare::lab::Lab;
use crate::compare::peers::Peer;
use crate::compare::report::{Case, Metric, Row};
use crate::compare::slow_disk::SlowDisk;
use crate::generator::{Pace, Plan, Schedule};

/// More than the server's default queue, so that the server is the first to run out, and fewer
/// than the connections that it allows.
const MAX_CONNECTIONS: u32 = 9000;
/// Seconds, and the load then as a multiple of capacity.
const RAMP: [(f64, f64); 6] =
    [(0.0, 0.5), (2.0, 0.5), (7.0, 3.0), (10.0, 3.0), (15.0, 0.5), (22.0, 0.5)];
/// When [`RAMP`] is above capacity.
const RAMP_EXCESS: (f64, f64) = (3.0, 14.0);
const STALL_LOAD: [(f64, f64); 2] = [(0.0, 0.5), (13.0, 0.5)];
const STALL: (f64, f64) = (2.0, 7.0);

pub(super) fn ramp(lab: &Lab, entrant: &Entrant, cases: &mut Vec<Case>) -> Result<()> {
    let rig = Rig::new(lab, entrant)?;
    let timeline = rig.offer(&RAMP)?;
    let share = timeline.lowest_goodput_share(RAMP_EXCESS);
    let mut row = rig.row(&timeline, RAMP_EXCESS.1);
    row.add(vec![(Metric::LowestGoodputShare, share)]);
    cases.push(Case::new(rig.name(), vec![row]));
    Ok(())
}

pub(super) fn stall(lab: &Lab, entrant: &Entrant, cases: &mut Vec<Case>) -> Result<()> {
    let rig = Rig::new(lab, entrant)?;
    let timeline = thread::scope(|scope| {
        let staller = scope.spawn(|| {
            sleep(Duration::from_secs_f64(STALL.0));
            rig.disk.stall(Duration::from_secs_f64(STALL.1 - STALL.0))
        });
        let timeline = rig.offer(&STALL_LOAD);
        staller.join().expect("stalling does not panic").and(timeline)
    })?;
    cases.push(Case::new(rig.name(), vec![rig.row(&timeline, STALL.1)]));
    Ok(())
}

pub(super) fn connections(lab: &Lab, entrant: &Entrant, cases: &mut Vec<Case>) -> Result<()> {
    let mut peer = Peer::start(lab, entrant, None)?;
    for clients in lab.clients(&[5000]) {
        let (name, plan) = (case_name(entrant, clients), standard_job(lab, clients).plan());
        let mut rows = vec![variant_row(&peer, "kvbench PUTs")];
        lab.interleave(&name, &mut rows, |_| {
            let write = || plan.run(&peer.endpoint()?, None)?.finished();
            let (tally, memory) = read_while(|| peer.resident_mib(), write)?;
            peer.settle()?;
            Ok(vec![
                (Metric::PerSecond, tally.per_second(tally.writes)),
                (Metric::P99Ms, tally.latency_ms(0.99)),
                (Metric::PeakResidentMib, memory.peak()),
                (Metric::Failed, tally.failed() as f64),
            ])
        })?;
        cases.push(Case::new(name, rows));
    }
    Ok(())
}

/// A server whose capacity is easy to exceed.
struct Rig {
    peer: Peer,
    disk: SlowDisk,
    plan: Plan,
    /// Writes a second, as measured by a closed loop.
    capacity: f64,
}

impl Rig {
    fn new(lab: &Lab, entrant: &Entrant) -> Result<Self> {
        let disk = SlowDisk::build(lab.scratch.path())?;
        let peer = Peer::start(lab, &entrant.with_default("--batch", "8"), Some(&disk))?;
        // Few keys, so that the stored data does not pass for memory that the overload took.
        let plan = Plan { keys: Some(1000), ..standard_job(lab, 64).plan() };
        let tally = plan.run(&peer.endpoint()?, None)?.flawless()?;
        Ok(Self { peer, disk, plan, capacity: tally.per_second(tally.writes) })
    }

    fn offer(&self, load: &[(f64, f64)]) -> Result<Timeline> {
        let points = load.iter().map(|&(seconds, share)| (seconds, share * self.capacity));
        let schedule = Schedule(points.collect());
        let plan = Plan {
            clients: MAX_CONNECTIONS,
            pace: Pace::Open(schedule.clone()),
            trace: true,
            progress: true,
            ..self.plan.clone()
        };
        let write = || plan.run(&self.peer.endpoint()?, None)?.finished();
        let (tally, memory) = read_while(|| self.peer.resident_mib(), write)?;
        let failed = tally.failed();
        Ok(Timeline { schedule, trace: tally.trace, failed, memory })
    }

    fn name(&self) -> &str {
        &self.peer.site.entrant.label
    }

    /// `relief` is when the cause of the overload ended.
    fn row(&self, timeline: &Timeline, relief: f64) -> Row {
        let mut row = variant_row(&self.peer, self.name());
        row.add(vec![(Metric::Capacity, self.capacity)]);
        row.add(timeline.figures(relief));
        Row { timeline: timeline.moments(), ..row }
    }
}
