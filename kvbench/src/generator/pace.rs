//! The closed loop and the open one, which decide when each client takes its next step.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::timeout;

use super::client::Client;
use super::plan::{Pace, Workload};
use super::run::{PATIENCE, Run};
use super::schedule::Schedule;
use super::watchers::Watchers;

/// How long after its end an open loop still sends operations that are overdue.
const CATCH_UP_TIME: Duration = Duration::from_secs(1);

/// Runs every operation of the plan.
pub(super) async fn drive(run: &Rc<Run>) {
    match &run.plan.pace {
        &Pace::Each(count) => closed_loop(run, count, Duration::MAX).await,
        &Pace::For(time) => closed_loop(run, u64::MAX, time).await,
        Pace::Open(schedule) => open_loop(run, schedule).await,
    }
}

/// Connects every client, and only then starts the clock.
async fn closed_loop(run: &Rc<Run>, count: u64, time: Duration) {
    let mut clients = Vec::new();
    for number in 0..run.plan.clients {
        let mut client = Client::new(run, number);
        if let Some(last) = clients.last().filter(|_| number % run.plan.depth > 0) {
            client.share_connection_of(last);
        }
        if !client.connect(run).await {
            return;
        }
        clients.push(client);
    }
    let mut watchers = None;
    if run.plan.workload == Workload::Update {
        match timeout(PATIENCE, Watchers::start(run)).await.unwrap_or_else(|late| Err(late.into()))
        {
            Ok(started) => watchers = Some(started),
            Err(error) => return run.cut_short(format!("cannot start the watchers: {error}")),
        }
    }
    run.start.set(Instant::now());
    let mut tasks = JoinSet::new();
    for mut client in clients {
        let run = run.clone();
        tasks.spawn_local(async move {
            for _ in 0..count {
                let now = Instant::now();
                if run.is_over_at(now) || now - run.start.get() >= time {
                    break;
                }
                if let Some(delay) = run.plan.round_trip {
                    run.timer.sleep_until(now + delay).await;
                }
                if !client.step(&run, now).await {
                    break;
                }
            }
            // Closing now would slow the clients that are still being timed.
            client
        });
    }
    let clients = tasks.join_all().await;
    if let Some(watchers) = watchers
        && timeout(PATIENCE, watchers.catch_up(run)).await.is_err()
    {
        run.cut_short("the watchers did not get every update".into());
    }
    run.stop_clock();
    drop(clients);
}

/// Gives each operation to an idle client, to a new one if there may be more, or else to the next
/// that comes free. However long that takes counts towards its latency.
async fn open_loop(run: &Rc<Run>, schedule: &Schedule) {
    let start = Instant::now();
    run.start.set(start);
    let (mut idle, mut busy) = (Vec::new(), JoinSet::new());
    let mut unsent = schedule.count();
    for due in schedule.times().map(|time| start + time) {
        run.timer.sleep_until(due).await;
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
        if run.is_over_at(due) {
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
