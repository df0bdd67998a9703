//! The load generator: any number of clients on one thread.
//!
//! It shares the machine with the server that it measures, so it has its own small HTTP client
//! where the rest of this program uses [`kvctl::Client`], which needs a thread for each request in
//! flight. Requests are plain: no idempotency keys, no retries.

mod client;
mod connection;
mod endpoint;
mod pace;
mod schedule;
mod tally;
mod workload;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::task::LocalSet;
use tokio::time::sleep;

use crate::interrupt;
pub(crate) use endpoint::Endpoint;
pub(crate) use pace::Pace;
pub(crate) use schedule::Schedule;
pub(crate) use tally::{Ending, Tally, Timing};
pub(crate) use workload::{APPENDS_PER_TRUNCATION, LOGS, PUTS_PER_TXN, Workload};

const TICK: Duration = Duration::from_millis(100);
/// How long a run that is cut short still waits for answers.
const GRACE: Duration = Duration::from_secs(1);

/// What to run.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) workload: Workload,
    /// How many clients; in an open loop, how many at most.
    pub(crate) clients: u32,
    pub(crate) pace: Pace,
    /// Picks keys at random from this many. Without it, every write has a key of its own.
    pub(crate) keys: Option<u64>,
    /// Without it, values are those that `kvctl verify` expects.
    pub(crate) value_bytes: Option<usize>,
    /// Whether to keep the timing of every operation.
    pub(crate) trace: bool,
    /// Whether to show a progress bar, if there is a terminal.
    pub(crate) progress: bool,
}

/// One list serves every client of every run in a sweep.
type AckedList = Rc<RefCell<kvctl::acked::List>>;

/// What the clients of one run share.
struct Run {
    endpoint: Endpoint,
    plan: Plan,
    sized_value: Option<String>,
    start: Cell<Instant>,
    in_flight: Cell<u64>,
    tally: RefCell<Tally>,
    acked: Option<AckedList>,
}

impl Plan {
    pub(crate) fn new(workload: Workload, clients: u32, pace: Pace) -> Self {
        Self {
            workload,
            clients,
            pace,
            keys: None,
            value_bytes: None,
            trace: false,
            progress: false,
        }
    }

    /// Runs the plan, and adds a line to `acked` for each write of a key that is acknowledged.
    pub(crate) fn run(&self, endpoint: &Endpoint, acked: Option<AckedList>) -> Result<Tally> {
        let mut random = fastrand::Rng::with_seed(0);
        let run = Rc::new(Run {
            endpoint: endpoint.clone(),
            plan: self.clone(),
            sized_value: self.value_bytes.map(|n| (0..n).map(|_| random.alphanumeric()).collect()),
            start: Cell::new(Instant::now()),
            in_flight: Cell::new(0),
            tally: RefCell::new(Tally::new()?),
            acked,
        });
        let bar = if self.progress { ProgressBar::new(1000) } else { ProgressBar::hidden() };
        bar.set_style(ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg}")?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        LocalSet::new().block_on(&runtime, async {
            tokio::select! {
                () = pace::drive(&run) => {}
                () = run.oversee(&bar) => {}
            }
        });
        bar.finish_and_clear();
        if let Some(acked) = &run.acked {
            acked.borrow_mut().flush().context("cannot write the acked file")?;
        }
        Ok(run.tally.replace(Tally::new()?))
    }

    /// Stores every key that this plan picks from.
    pub(crate) fn fill(&self, endpoint: &Endpoint) -> Result<()> {
        let pace = Pace::Each(u64::MAX);
        let fill = Self { workload: Workload::Fill, clients: 4, pace, ..self.clone() };
        fill.run(endpoint, None)?.flawless().context("cannot store the keys").map(drop)
    }
}

impl Run {
    fn acknowledge(&self, key: &str, version: u64) {
        self.tally.borrow_mut().writes += 1;
        if let Some(acked) = &self.acked
            && let Err(error) = acked.borrow_mut().add(key, version)
        {
            self.cut_short(format!("cannot write the acked file: {error}"));
        }
    }

    fn cut_short(&self, why: String) {
        self.tally.borrow_mut().cut_short.get_or_insert(why);
    }

    fn is_cut_short(&self) -> bool {
        self.tally.borrow().cut_short.is_some()
    }

    fn stop_clock(&self) {
        self.tally.borrow_mut().elapsed = self.start.get().elapsed();
    }

    /// Shows progress, and returns if the run is cut short and its clients do not stop.
    async fn oversee(&self, bar: &ProgressBar) {
        while !self.is_cut_short() {
            sleep(TICK).await;
            self.show(bar);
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
            (Pace::Until(_), _) => 0.0,
        };
        bar.set_position((share * 1000.0) as u64);
        bar.set_message(format!("{succeeded} done, {failed} failed"));
    }
}
