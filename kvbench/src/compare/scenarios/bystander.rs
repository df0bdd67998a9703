//! Whether one heavy client can stall the others.
//!
//! The bystander is an open loop of small requests, so a stall counts against every request that
//! falls due in it. Each heavy client repeats its act for a turn, and always finishes the last.
//! What is costly for the server often grows with its history, so that is full.

use std::io::Read;
use std::net::TcpStream;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kvctl::ListQuery;
use kvctl::wire::{MAX_TXN_ITEMS, Op, ProblemKind, Ttl, Txn};

use super::streams::{begin, finish, pipeline, read_until, request, status, watch};
use crate::compare::lab::{FEW_KEYS, Lab, row};
use crate::compare::peers::gauges::MIB;
use crate::compare::peers::{Entrant, Peer};
use crate::compare::report::{Case, Figures, Metric, Role};
use crate::compare::turn::{self, timed};
use crate::generator::{Pace, Plan, Workload};
use crate::interrupt;

const HOT_PREFIX: &str = "hot/";
const REQUESTS_PER_SECOND: f64 = 500.0;
/// How long resumed watchers have to catch up, before they count as failed.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);
const EXPIRING_KEYS: usize = 20_000;
/// Long enough to store them all before their common deadline.
const EXPIRY_DELAY: Duration = Duration::from_millis(500);
const CROWD: usize = 1000;
const FAST_CONNECTIONS: usize = 4;
const SLOW_DOWNLOADS: usize = 30;
/// What a slow download reads, and how often: 200 kB a second.
const SIP: (usize, Duration) = (20_000, Duration::from_millis(100));

/// One act of a heavy client. It gives figures of its own.
type Act = fn(&Lab, &Peer) -> Result<Figures>;

pub(super) fn run(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let mut peer = lab.start_filled(
        entrant,
        &Plan { keys: Some(lab.settings.keys / 10), ..lab.plan(Workload::Put, 1) },
    )?;
    let client = peer.client()?;
    let history_bytes = client.status()?.limits.history_memory_bytes;
    let name =
        format!("{}, {:.0} MiB of history", peer.site.entrant.label, history_bytes as f64 / MIB);
    client.put("large", vec![b'v'; 8 << 20])?;
    let first = client.put("medium", vec![b'v'; 64 << 10])?;
    let hot = Plan { key_prefix: HOT_PREFIX.into(), ..lab.small_plan(Workload::Txn, 8) };
    peer.fill(&hot)?;
    while client.status()?.oldest_version <= first {
        peer.run(&Plan { pace: Pace::Each(25), ..hot.clone() })?.flawless()?;
    }
    peer.settle()?;

    let load = |workload| turn::bystander(workload, REQUESTS_PER_SECOND, &hot);
    let gets_and_puts = [
        (load(Workload::Get), &[Metric::ReadP99Ms, Metric::ReadMaxMs][..]),
        (
            Plan { keep_alive: false, ..turn::bystander(Workload::Get, 50.0, &hot) },
            &[Metric::ConnectMaxMs],
        ),
        (load(Workload::Put), &[Metric::PutP99Ms, Metric::PutMaxMs]),
    ];
    let gets = &gets_and_puts[..2];
    // Those that write come last, since they push the hot keys' changes out of the history.
    let heavy_clients: [(&str, Act, _); 11] = [
        ("alone", |lab, _| turn::rest(lab.settings.turn), gets),
        ("lists at an old version", list_the_past, gets),
        ("1,000 watchers resuming", resume_watchers, gets),
        ("30 slow downloads", download_slowly, gets),
        ("4 fast downloads", download_raw, gets),
        ("4 fast downloads in JSON", download_in_json, gets),
        ("4 pipelines of 60 KB If-Match", send_long_conditions, gets),
        ("300 usage walks, and a crowd", walk_usage, gets),
        ("6,000 watchers of a busy key, and a crowd", watch_a_busy_key, gets),
        ("10,000 lock waiters, and the release", wait_for_a_lock, gets),
        ("delete_prefix of expired keys", delete_expired, &gets_and_puts),
    ];
    let mut rows = Vec::new();
    for (label, act, loads) in heavy_clients {
        let mut row = [row(&peer, label, Role::Reference)];
        lab.rounds(&name, &mut row, |_| {
            let figures = turn::during(&peer, loads, || repeat(lab, &peer, act));
            peer.settle().and(figures)
        })?;
        rows.extend(row);
    }
    lab.record(Case::new(name, rows));
    Ok(())
}

/// Repeats `act` for a turn, and gives the worst of each of its figures.
fn repeat(lab: &Lab, peer: &Peer, act: Act) -> Result<Figures> {
    let (start, mut figures) = (Instant::now(), act(lab, peer)?);
    while start.elapsed() < lab.settings.turn {
        interrupt::check()?;
        figures = worst(figures, act(lab, peer)?);
    }
    Ok(figures)
}

fn worst(old: Figures, new: Figures) -> Figures {
    old.into_iter().zip(new).map(|(old, new)| (old.0, old.1.max(new.1))).collect()
}

fn list_the_past(_: &Lab, peer: &Peer) -> Result<Figures> {
    let (client, mut query) = (peer.client()?, ListQuery::default());
    (query.prefix, query.limit) = (HOT_PREFIX.into(), Some(FEW_KEYS));
    query.at = Some(client.status()?.oldest_version);
    // A server may bound its work by answering in short pages.
    timed(|| {
        while query.advance(&client.list(&query)?) {}
        Ok(())
    })
}

fn resume_watchers(_: &Lab, peer: &Peer) -> Result<Figures> {
    let after = peer.client()?.status()?.oldest_version;
    let mut behind = 0;
    let time = timed(|| {
        let targets = (0..1000).map(|n| format!("/v1/watch?prefix=quiet/{n}/&after={after}"));
        let watchers = targets.map(|target| request(peer, &target)).collect::<Result<_>>()?;
        behind = read_until(watchers, "event: progress", CATCH_UP_TIME)?;
        Ok(())
    })?;
    Ok([time, vec![(Metric::Failed, behind as f64)]].concat())
}

/// Times a crowd that connects at once, until all of it has been answered.
fn crowd(peer: &Peer) -> Result<Figures> {
    timed(|| {
        let streams = (0..CROWD).map(|_| request(peer, "/livez")).collect::<Result<Vec<_>>>()?;
        streams.iter().try_for_each(|stream| status(stream).map(drop))
    })
}

fn walk_usage(_: &Lab, peer: &Peer) -> Result<Figures> {
    let _walks = (0..300).map(|_| request(peer, "/v1/usage")).collect::<Result<Vec<_>>>()?;
    crowd(peer)
}

fn watch_a_busy_key(lab: &Lab, peer: &Peer) -> Result<Figures> {
    let watchers = (0..6000).map(|_| watch(peer, "?prefix=busy/")).collect::<Result<_>>()?;
    let writer = Plan::new(Workload::Put, 1, Pace::For(turn::UNTIL_STOPPED));
    let writer = Plan { keys: Some(1), key_prefix: "busy/".into(), ..writer };
    thread::scope(|scope| {
        let reader =
            scope.spawn(|| read_until(watchers, "busy/last", lab.settings.turn + CATCH_UP_TIME));
        let act = || turn::rest(lab.settings.turn / 2).and_then(|_| crowd(peer));
        let time = turn::during(peer, &[(writer, &[])], act)?;
        peer.client()?.put("busy/last", "")?;
        let behind = reader.join().expect("reading does not panic")?;
        Ok([time, vec![(Metric::Failed, behind as f64)]].concat())
    })
}

/// Times the holder's release, on a new connection.
fn wait_for_a_lock(_: &Lab, peer: &Peer) -> Result<Figures> {
    peer.client()?.put("lock", "")?;
    let mut waiters = Vec::new();
    for number in 0..10_000 {
        waiters.push(begin(peer, "PUT /v1/keys/lock?wait=1m", "If-None-Match: *\r\n", "")?);
        // This waits for the server to catch up. Then those who were refused hang up.
        if number % 100 == 99 {
            finish(begin(peer, "GET /livez", "", "")?)?;
            let newest = waiters.split_off(waiters.len() - 100);
            let waits =
                |it: &TcpStream| it.set_nonblocking(true).is_ok() && it.peek(&mut [0]).is_err();
            waiters.extend(newest.into_iter().filter(waits));
        }
    }
    timed(|| {
        let status = finish(begin(peer, "DELETE /v1/keys/lock", "", "")?)?;
        ensure!(status == 204, "the release of a lock was answered with {status}");
        Ok(())
    })
}

/// Counts the 503s of the downloads, and of another client that gets 64 KiB after every sip.
fn download_slowly(lab: &Lab, peer: &Peer) -> Result<Figures> {
    let (mut downloads, mut refused) = (Vec::new(), 0);
    for _ in 0..SLOW_DOWNLOADS {
        let stream = request(peer, "/v1/keys/large")?;
        match status(&stream)? {
            200 => downloads.push(stream),
            _ => refused += 1,
        }
    }
    let (client, start, mut sip) = (peer.client()?, Instant::now(), vec![0; SIP.0]);
    // A download lasts 42 s, and a longer turn starts them again.
    while start.elapsed() < lab.settings.turn.min(Duration::from_secs(40)) {
        downloads.iter_mut().try_for_each(|stream| stream.read_exact(&mut sip))?;
        match client.get("medium") {
            Err(error) if error.is(ProblemKind::Overloaded) => refused += 1,
            result => _ = result?,
        }
        sleep(SIP.1);
    }
    Ok(vec![(Metric::Refused, f64::from(refused))])
}

fn download_raw(_: &Lab, peer: &Peer) -> Result<Figures> {
    at_full_speed(|| pipeline(peer, "/v1/keys/large", "", 8, 200))
}

fn download_in_json(_: &Lab, peer: &Peer) -> Result<Figures> {
    at_full_speed(|| pipeline(peer, "/v1/keys?prefix=large&values=true", "", 8, 200))
}

fn send_long_conditions(_: &Lab, peer: &Peer) -> Result<Figures> {
    let header = format!("If-Match: {}\r\n", [r#""1""#; 15_000].join(","));
    at_full_speed(|| pipeline(peer, "/v1/keys/medium", &header, 64, 412))
}

/// Does `work` on several threads at once.
fn at_full_speed(work: impl Fn() -> Result<()> + Sync) -> Result<Figures> {
    timed(|| {
        thread::scope(|scope| {
            let threads = [(); FAST_CONNECTIONS].map(|()| scope.spawn(&work));
            threads.into_iter().try_for_each(|it| it.join().expect("a client does not panic"))
        })
    })
}

/// Has many keys expire at one moment, and deletes their prefix before the sweep is far along.
fn delete_expired(_: &Lab, peer: &Peer) -> Result<Figures> {
    let (client, deadline) = (peer.client()?, Instant::now() + EXPIRY_DELAY);
    let time_left = || deadline.saturating_duration_since(Instant::now());
    for first in (0..EXPIRING_KEYS).step_by(MAX_TXN_ITEMS) {
        let ttl = Ttl::new(Duration::from_millis(time_left().as_millis().max(1) as u64))?;
        let put = |number| Op::put(format!("expiring/{number:05}"), "").with_ttl(ttl);
        client.txn(&Txn::new([], (first..).take(MAX_TXN_ITEMS).map(put).collect::<Vec<_>>()))?;
    }
    let deletes = Txn::new([], vec![Op::delete_prefix("expiring/"); 300]);
    sleep(time_left());
    // Each deadline is late by the time that its put took to arrive, so the first try may be early.
    let delete = || match client.txn(&deletes) {
        Err(error) if !error.is(ProblemKind::OperationFailed) => Err(error.into()),
        _ => Ok(()),
    };
    (1..4).try_fold(timed(delete)?, |so_far, _| Ok(worst(so_far, timed(delete)?)))
}
