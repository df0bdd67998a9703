//! More than the server can take.
//!
//! A closed loop cannot overload a server, since it slows down with it. So these are open loops, on a
//! server that a slow disk and small batches hold to a capacity that one client thread can exceed.

use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result};

use super::timeline::Timeline;
use crate::compare::lab::{Lab, SLOW_SYNC, case_name, variant_row};
use crate::compare::peers::gauges::read_while;
use crate::compare::peers::{Entrant, Peer};
use crate::compare::report::{Case, Metric, Row};
use crate::compare::turn;
use crate::generator::{Pace, Plan, Schedule, Workload};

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

pub(super) fn ramp(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let rig = Rig::new(lab, entrant)?;
    let timeline = rig.offer(&RAMP)?;
    let share = timeline.lowest_goodput_share(RAMP_EXCESS);
    let mut row = rig.row(&timeline, RAMP_EXCESS.1);
    row.add(vec![(Metric::LowestGoodputShare, share)]);
    lab.record(Case::new(rig.name(), vec![row]));
    Ok(())
}

pub(super) fn stall(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let rig = Rig::new(lab, entrant)?;
    let disk = rig.peer.site.slow_disk.as_ref().context("the disk cannot stall")?;
    let timeline = thread::scope(|scope| {
        let staller = scope.spawn(|| {
            sleep(Duration::from_secs_f64(STALL.0));
            disk.stall(Duration::from_secs_f64(STALL.1 - STALL.0))
        });
        let timeline = rig.offer(&STALL_LOAD);
        staller.join().expect("stalling does not panic").and(timeline)
    })?;
    lab.record(Case::new(rig.name(), vec![rig.row(&timeline, STALL.1)]));
    Ok(())
}

pub(super) fn connections(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let mut peer = lab.start(entrant)?;
    // Few keys, so that the memory is that of the connections.
    let plan = |clients| Plan { keys: Some(1000), ..lab.plan(Workload::Put, clients) };
    for clients in lab.clients(&[5000]) {
        let rows = vec![variant_row(&peer, "PUTs")];
        lab.race(&case_name(&entrant.label, clients), rows, |_| {
            let mut figures = turn::measure(&mut peer, &[plan(clients)])?;
            figures.push((Metric::PeakResidentMib, peer.peak_resident_mib()?));
            Ok(figures)
        })?;
    }
    Ok(())
}

/// A server whose capacity is easy to exceed.
struct Rig {
    peer: Peer,
    plan: Plan,
    /// Writes a second, as measured by a closed loop.
    capacity: f64,
}

impl Rig {
    fn new(lab: &Lab, entrant: &Entrant) -> Result<Self> {
        let peer = Peer::start(lab.site(&entrant.with_default("--batch", "8"), Some(SLOW_SYNC))?)?;
        // Few keys, so that the stored data does not pass for memory that the overload took.
        let plan = Plan { keys: Some(1000), ..lab.plan(Workload::Put, 64) };
        let tally = peer.run(&plan)?.flawless()?;
        Ok(Self { peer, plan, capacity: tally.per_second(tally.writes) })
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
        let write = || self.peer.run(&plan);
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
