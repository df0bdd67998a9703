//! The closed loop and the open one.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self as blocking, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::client::Client;
use super::{Run, Schedule};

/// How long after its end an open loop still sends operations that are overdue.
const CATCH_UP_TIME: Duration = Duration::from_secs(1);

/// When operations start, and when they stop.
#[derive(Debug, Clone)]
pub(crate) enum Pace {
    /// Each client does this many, one after the other.
    Each(u64),
    /// Each client goes on for this long.
    For(Duration),
    /// Each client goes on until the flag is raised.
    Until(Arc<AtomicBool>),
    /// Operations start on time, whether or not earlier ones have been answered.
    Open(Schedule),
}

/// Runs every operation of the plan.
pub(super) async fn drive(run: &Rc<Run>) {
    match run.plan.pace.clone() {
        Pace::Each(count) => closed_loop(run, move |done, _| done < count).await,
        Pace::For(time) => closed_loop(run, move |_, elapsed| elapsed < time).await,
        Pace::Until(flag) => closed_loop(run, move |_, _| !flag.load(Ordering::Relaxed)).await,
        Pace::Open(schedule) => open_loop(run, &schedule).await,
    }
}

async fn closed_loop(run: &Rc<Run>, go_on: impl Fn(u64, Duration) -> bool + Clone + 'static) {
    let mut clients = Vec::new();
    for number in 0..run.plan.clients {
        let mut client = Client::new(run, number);
        if client.connect(run).await.is_none() {
            return;
        }
        clients.push(client);
    }
    run.start.set(Instant::now());
    let mut tasks = JoinSet::new();
    for mut client in clients {
        let (run, go_on) = (run.clone(), go_on.clone());
        tasks.spawn_local(async move {
            for done in 0.. {
                let now = Instant::now();
                let wanted = !run.is_cut_short() && go_on(done, now - run.start.get());
                if !wanted || !client.step(&run, now).await {
                    break;
                }
            }
            // Closing now would slow the clients that are still being timed.
            client
        });
    }
    let clients = tasks.join_all().await;
    run.stop_clock();
    drop(clients);
}

/// Gives each operation to an idle client, to a new one if there may be more, or else to the next
/// that comes free. However long that takes counts towards its latency.
async fn open_loop(run: &Rc<Run>, schedule: &Schedule) {
    let start = Instant::now();
    run.start.set(start);
    let (mut due_times, _running) = metronome(schedule.clone(), start);
    let (mut idle, mut busy) = (Vec::new(), JoinSet::new());
    let mut unsent = schedule.count();
    while let Some(due) = due_times.recv().await {
        if idle.is_empty() {
            // Answers that have come free their clients. Without this, a generator that falls
            // behind opens a connection for each operation, and so falls further behind.
            tokio::task::yield_now().await;
        }
        idle.extend(std::iter::from_fn(|| busy.try_join_next()).flatten());
        if idle.is_empty() && busy.len() < run.plan.clients as usize {
            idle.push(Client::new(run, busy.len() as u32));
        } else if idle.is_empty() {
            idle.extend(busy.join_next().await.and_then(Result::ok));
        }
        if run.is_cut_short() {
            break;
        }
        if start.elapsed() > schedule.length() + CATCH_UP_TIME {
            let detail = "the time ran out first; lower --rate or raise --clients";
            run.tally.borrow_mut().fail("not sent", detail, unsent);
            break;
        }
        let Some(mut client) = idle.pop() else { break };
        unsent -= 1;
        let run = run.clone();
        busy.spawn_local(async move {
            client.step(&run, due).await;
            client
        });
    }
    idle.extend(busy.join_all().await);
    run.stop_clock();
}

/// Sends each due time when it comes, until the second half of the result is dropped. It is a
/// thread because tokio's timers round up to a millisecond, which would pass for latency.
fn metronome(
    schedule: Schedule,
    start: Instant,
) -> (mpsc::Receiver<Instant>, blocking::Sender<()>) {
    let (sender, receiver) = mpsc::channel(1024);
    let (running, stopped) = blocking::channel();
    thread::spawn(move || {
        for due in schedule.times().map(|time| start + time) {
            let wait = due.saturating_duration_since(Instant::now());
            if stopped.recv_timeout(wait) != Err(RecvTimeoutError::Timeout)
                || sender.blocking_send(due).is_err()
            {
                break;
            }
        }
    });
    (receiver, running)
}
