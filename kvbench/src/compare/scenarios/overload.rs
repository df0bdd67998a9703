//! More than the server can take.
//!
//! A closed loop cannot overload a server, since it slows down with it. So these are open loops, on a
//! server that a slow disk and small batches hold to a capacity that one client thread can exceed.

use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::Result;

use super::timeline::Timeline;
use crate::compare::lab::{Lab, SLOW_SYNC, row, variant_rows};
use crate::compare::peers::gauges::read_while;
use crate::compare::peers::{Entrant, Peer};
use crate::compare::report::{Case, Metric, Role};
use crate::compare::turn;
use crate::generator::{Pace, Plan, Schedule, Workload};

/// More than the server's default queue, so that the server is the first to run out, and fewer
/// than the connections that it allows.
const MAX_CONNECTIONS: u32 = 9000;

/// What is done to the server.
pub(super) enum Overload {
    Ramp,
    Stall,
}

/// Seconds, and the load then as a multiple of capacity.
const RAMP: [(f64, f64); 6] =
    [(0.0, 0.5), (2.0, 0.5), (7.0, 3.0), (10.0, 3.0), (15.0, 0.5), (22.0, 0.5)];
/// When [`RAMP`] is above capacity.
const RAMP_EXCESS: (f64, f64) = (3.0, 14.0);
const STALL_LOAD: [(f64, f64); 2] = [(0.0, 0.5), (13.0, 0.5)];
const STALL: (f64, f64) = (2.0, 7.0);

impl Overload {
    pub(super) fn run(self, lab: &Lab, entrant: &Entrant) -> Result<()> {
        let (load, relief) = match self {
            Self::Ramp => (&RAMP[..], RAMP_EXCESS.1),
            Self::Stall => (&STALL_LOAD[..], STALL.1),
        };
        let peer = Peer::start(lab.site(&entrant.with_default("--batch", "8"), Some(SLOW_SYNC))?)?;
        let closed = lab.small_plan(Workload::Put, 64);
        let tally = peer.run(&closed)?.flawless()?;
        let capacity = tally.per_second(tally.writes);

        let schedule =
            Schedule(load.iter().map(|&(time, share)| (time, share * capacity)).collect());
        let pace = Pace::Open(schedule.clone());
        let open = Plan { clients: MAX_CONNECTIONS, pace, trace: true, progress: true, ..closed };
        let (tally, memory) = thread::scope(|scope| {
            let staller = scope.spawn(|| match (&self, &peer.site.slow_disk) {
                (Self::Stall, Some(disk)) => {
                    sleep(Duration::from_secs_f64(STALL.0));
                    disk.stall(Duration::from_secs_f64(STALL.1 - STALL.0))
                }
                _ => Ok(()),
            });
            let outcome = read_while(|| peer.resident_mib(), || peer.run(&open));
            staller.join().expect("stalling does not panic").and(outcome)
        })?;
        let timeline = Timeline { schedule, failed: tally.failed(), trace: tally.trace, memory };

        let mut row = row(&peer, &entrant.label, Role::Variant);
        row.add(vec![(Metric::Capacity, capacity)]);
        row.add(timeline.figures(relief));
        if let Self::Ramp = self {
            row.add(vec![(Metric::LowestGoodputShare, timeline.lowest_goodput_share(RAMP_EXCESS))]);
        }
        row.timeline = timeline.moments();
        lab.record(Case::new(&entrant.label, vec![row]));
        Ok(())
    }
}

pub(super) fn connections(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let mut peer = lab.start(entrant)?;
    lab.sweep(&entrant.label, &[5000], &variant_rows(&peer, &["PUTs"]), |_, clients| {
        let mut figures = turn::measure(&mut peer, &[lab.small_plan(Workload::Put, clients)])?;
        figures.push((Metric::PeakResidentMib, peer.peak_resident_mib()?));
        Ok(figures)
    })
}
