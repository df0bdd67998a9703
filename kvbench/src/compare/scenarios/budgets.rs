//! Whether background work keeps pace, and whether the default budgets fit a small container.
//!
//! Each client is a thread that repeats one request, on a new connection each time. A refusal is a
//! right answer to too much work, so refusals are counted and the client goes on.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;
use kvctl::PutOptions;
use kvctl::wire::Ttl;

use super::streams::{begin, finish, request};
use crate::compare::lab::{Lab, case_name};
use crate::compare::peers::gauges::peak_while;
use crate::compare::peers::{Entrant, Peer};
use crate::compare::report::{Figures, Metric, Role, Row};
use crate::compare::turn;

const LIMITS_MIB: [u64; 3] = [64, 128, 256];
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(5);
/// Long enough that the key is being waited for before it expires.
const PROBE_TTL: Duration = Duration::from_millis(300);

/// Makes a request's line and body from a number that no other request gets.
type Client = fn(u64) -> (String, String);

const EXPIRING_KEYS: Client =
    |n| txn(500, |i| format!(r#""op":"put","key":"t/{n}/{i}","value":"x","ttl":"100ms""#));
/// 1 MiB of values that lose the most to the allocator's rounding.
const LARGE_TXN: Client = |n| puts(&format!("large/{}/", n % 8), 63, 16_385);
const EVERY_ROUTE: [Client; 15] = [
    LARGE_TXN,
    EXPIRING_KEYS,
    |n| puts(&format!("fill/{n}/"), 200, 1025),
    |n| puts(&format!("small/{}/{}/", n % 8, n / 8 % 10), 1000, 1),
    |n| txn(1, |_| format!(r#""op":"delete_prefix","prefix":"small/{}/""#, n % 8)),
    |_| txn(504, |i| format!(r#""op":"get","key":"large/{}/{}""#, i / 63, i % 63)),
    |_| txn(252, |i| format!(r#""op":"touch","key":"large/{}/{}","ttl":null"#, i / 63, i % 63)),
    |n| (format!("PUT /v1/keys/blob/{}", n % 2), "v".repeat((1 << 20) - n as usize % 500 * 1000)),
    |_| bodiless("POST /v1/claim?prefix=large/&limit=1000&for=1ms"),
    |_| bodiless("GET /v1/keys?prefix=fill/&values=true&limit=1000"),
    |_| bodiless("GET /v1/keys?prefix=small/&values=true&limit=1000"),
    |_| bodiless("GET /v1/history?values=true&limit=1000"),
    |_| bodiless("GET /v1/usage?delimiter=/&prefix=fill/&limit=1000"),
    |_| bodiless("GET /v1/backup"),
    |_| bodiless("POST /v1/compact"),
];

fn bodiless(line: &str) -> (String, String) {
    (line.to_owned(), String::new())
}

/// `members` gives the inside of each op's JSON object.
fn txn(count: usize, members: impl Fn(usize) -> String) -> (String, String) {
    let ops = Vec::from_iter((0..count).map(members)).join("},{");
    ("POST /v1/txn".to_owned(), format!(r#"{{"ops":[{{{ops}}}]}}"#))
}

fn puts(prefix: &str, count: usize, value_bytes: usize) -> (String, String) {
    let value = "v".repeat(value_bytes);
    txn(count, |i| format!(r#""op":"put","key":"{prefix}{i}","value":"{value}""#))
}

pub(super) fn expiry(lab: &Lab, entrant: &Entrant) -> Result<()> {
    lab.clients(&[4, 32]).into_iter().try_for_each(|clients| {
        let rows = ["no limit", "64 MiB"].map(|label| Row::new(label, Role::Reference));
        lab.race(&case_name(&entrant.label, clients), rows.into(), |index| {
            let peer =
                if index == 0 { lab.start(entrant)? } else { lab.start_within(entrant, 64)? };
            let clients = vec![EXPIRING_KEYS; clients as usize];
            beside(&peer, &clients, || time_sweeps(&peer, lab.settings.turn))
        })
    })
}

/// Stores one short-lived key after another, and times how long past its deadline a waiting read
/// hears that it is gone.
fn time_sweeps(peer: &Peer, time: Duration) -> Result<Figures> {
    let (client, start, mut worst) = (peer.client()?, Instant::now(), None);
    let options = PutOptions::default().ttl(Ttl::new(PROBE_TTL)?);
    while start.elapsed() < time {
        // If the store is full, the other clients' 507s show it.
        let Ok(version) = client.put_with("probe", "", options) else { continue };
        let deadline = Instant::now() + PROBE_TTL;
        client.wait_for_change("probe", version, Duration::from_secs(30))?;
        worst = worst.max(Some(deadline.elapsed()));
    }
    Ok(Vec::from_iter(worst.map(|late| (Metric::WorstSweepMs, late.as_secs_f64() * 1000.0))))
}

pub(super) fn containers(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let mixes =
        [("8 large transactions", vec![LARGE_TXN; 8]), ("every route", EVERY_ROUTE.repeat(3))];
    LIMITS_MIB.into_iter().try_for_each(|limit_mib| {
        let rows = mixes.iter().map(|mix| Row::new(mix.0, Role::Reference)).collect();
        lab.race(&format!("{}, {limit_mib} MiB", entrant.label), rows, |index| {
            let (peer, clients) = (lab.start_within(entrant, limit_mib)?, &mixes[index].1);
            let connections = peer.client()?.status()?.limits.max_connections;
            fill(&peer)?;
            let stalled = if index == 0 { 0 } else { connections / 2 };
            let _stalled = Vec::from_iter((0..stalled).map(|_| request(&peer, "/v1/watch")));
            beside(&peer, clients, || turn::rest(lab.settings.turn))
        })
    })
}

/// Stores the keys that the clients overwrite, and fills the rest of the budget.
fn fill(peer: &Peer) -> Result<()> {
    let small = (0..20).map(EVERY_ROUTE[3]);
    let rest = (0..).map(|n| puts(&format!("fill/old-{n}/"), 900, 1025));
    let blobs = [0, 1].map(EVERY_ROUTE[7]);
    for (line, body) in (0..8).map(LARGE_TXN).chain(blobs).chain(small).chain(rest) {
        if finish(begin(peer, &line, "", &body)?)? >= 300 {
            break;
        }
    }
    Ok(())
}

/// Runs the clients for as long as `action` takes, and adds what came of them to its figures.
fn beside(
    peer: &Peer,
    clients: &[Client],
    action: impl FnOnce() -> Result<Figures>,
) -> Result<Figures> {
    let (numbers, is_over, start) = (AtomicU64::new(0), std::sync::OnceLock::new(), Instant::now());
    let repeat = |client: Client| {
        let mut statuses = Vec::new();
        while is_over.get().is_none() {
            let (line, body) = client(numbers.fetch_add(1, Relaxed));
            let status = begin(peer, &line, "", &body).and_then(finish).ok();
            if status.is_none_or(|status| status >= 500) {
                sleep(PAUSE_AFTER_REFUSAL);
            }
            statuses.extend(status);
        }
        statuses
    };
    let work = || {
        thread::scope(|scope| {
            let threads = Vec::from_iter(clients.iter().map(|&it| scope.spawn(move || repeat(it))));
            let figures = action();
            is_over.get_or_init(|| ());
            let ends = threads.into_iter().map(|it| it.join().expect("a client does not panic"));
            Ok((figures, ends.flatten().collect::<Vec<_>>()))
        })
    };
    let ((figures, statuses), memory) =
        peak_while(|| Ok(peer.anonymous_mib().unwrap_or(0.0)), work)?;
    let count = |wanted: fn(u16) -> bool| statuses.iter().filter(|&&it| wanted(it)).count() as f64;
    let is_killed = peer.anonymous_mib().is_err();
    let mut figures = if is_killed { Vec::new() } else { figures? };
    figures.extend([
        (Metric::PeakAnonymousMib, memory),
        (Metric::Killed, f64::from(is_killed)),
        (Metric::PerSecond, count(|it| it < 300) / start.elapsed().as_secs_f64()),
        (Metric::Refused, count(|it| it == 503)),
        (Metric::StoreFull, count(|it| it == 507)),
    ]);
    Ok(figures)
}
