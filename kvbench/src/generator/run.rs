//! What the clients of one run share, and the watchdog that ends a run that has gone wrong.
//!
//! All clients are tasks on one thread, so they share by `Cell` and take no lock. One watchdog
//! stands in for a timeout on each request, which would cost a timer each time.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::ProgressBar;
use tokio::time::sleep;

use super::endpoint::Endpoint;
use super::plan::{Pace, Plan, Workload};
use super::request::Requests;
use super::tally::Tally;
use super::timer::Timer;
use crate::interrupt;

const TICK: Duration = Duration::from_millis(100);
/// A server that answers nobody for this long ends the run.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// How long a run that is cut short still waits for answers.
const GRACE: Duration = Duration::from_secs(1);

/// One list serves every client of every run in a sweep.
pub(super) type AckedList = Rc<RefCell<kvctl::acked::List>>;

pub(super) struct Run {
    pub(super) endpoint: Endpoint,
    pub(super) plan: Plan,
    pub(super) requests: Requests,
    pub(super) timer: Timer,
    pub(super) start: Cell<Instant>,
    pub(super) in_flight: Cell<u64>,
    pub(super) tally: RefCell<Tally>,
    pub(super) acked: Option<AckedList>,
}

impl Run {
    pub(super) fn new(plan: &Plan, endpoint: &Endpoint, acked: Option<AckedList>) -> Result<Self> {
        Ok(Self {
            endpoint: endpoint.clone(),
            plan: plan.clone(),
            requests: Requests::new(endpoint, plan),
            timer: Timer::start(),
            start: Cell::new(Instant::now()),
            in_flight: Cell::new(0),
            tally: RefCell::new(Tally::new()?),
            acked,
        })
    }

    pub(super) fn acknowledge(&self, key: &str, version: u64) {
        self.tally.borrow_mut().writes += 1;
        if let Some(acked) = &self.acked
            && let Err(error) = acked.borrow_mut().add(key, version)
        {
            self.cut_short(format!("cannot write the acked file: {error}"));
        }
    }

    pub(super) fn cut_short(&self, why: String) {
        self.tally.borrow_mut().cut_short.get_or_insert(why);
    }

    pub(super) fn is_cut_short(&self) -> bool {
        self.tally.borrow().cut_short.is_some()
    }

    pub(super) fn stop_clock(&self) {
        self.tally.borrow_mut().elapsed = self.start.get().elapsed();
    }

    /// Whether an operation that is due at this time is not to be sent.
    pub(super) fn is_over_at(&self, due: Instant) -> bool {
        self.is_cut_short() || self.plan.stop.get().is_some_and(|&stop| stop <= due)
    }

    /// Shows progress, and returns if the run is cut short and its clients do not stop.
    pub(super) async fn watchdog(&self, bar: &ProgressBar) {
        let (mut ended, mut last_progress) = (0, Instant::now());
        while !self.is_cut_short() {
            sleep(TICK).await;
            self.show(bar);
            let now_ended = self.tally.borrow().succeeded() + self.tally.borrow().failed();
            if now_ended > ended || self.in_flight.get() == 0 {
                (ended, last_progress) = (now_ended, Instant::now());
            } else if last_progress.elapsed() > PATIENCE {
                self.cut_short(format!("the server gave no answer for {PATIENCE:?}"));
            }
            if let Err(error) = interrupt::check() {
                self.cut_short(error.to_string());
            }
        }
        sleep(GRACE).await;
        self.stop_clock();
        if let count @ 1.. = self.in_flight.get() {
            self.tally.borrow_mut().fail("no answer", "the run ended first", count);
        }
    }

    fn show(&self, bar: &ProgressBar) {
        let (tally, elapsed) = (self.tally.borrow(), self.start.get().elapsed());
        let (succeeded, failed) = (tally.succeeded(), tally.failed());
        let share = match (&self.plan.pace, self.plan.keys) {
            (_, Some(keys)) if self.plan.workload == Workload::Fill => {
                tally.writes as f64 / keys as f64
            }
            (Pace::Each(count), _) => {
                (succeeded + failed) as f64 / *count as f64 / f64::from(self.plan.clients)
            }
            (Pace::For(time), _) => elapsed.div_duration_f64(*time),
            (Pace::Open(schedule), _) => elapsed.div_duration_f64(schedule.length()),
        };
        bar.set_position((share * 1000.0) as u64);
        bar.set_message(format!("{succeeded} done, {failed} failed"));
    }
}
