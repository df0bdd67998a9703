//! Transfers between accounts, by clients that lose answers, on a server that gets killed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use serde_json::{Value, json};

use crate::harness::{Request, Server, eventually, seeded};

const ACCOUNTS: usize = 5;
const CLIENTS: usize = 8;
const TRANSFERS: usize = 60;
const KILLS: usize = 6;

type Balances = [i64; ACCOUNTS];

#[test]
fn each_transfer_happens_exactly_once_and_the_total_never_changes() {
    let (mut server, mut random, done) = (Server::start(), seeded(), AtomicUsize::new(0));
    server.transact((0..ACCOUNTS).map(|account| add(account, 0))).is(200);
    let address = server.address.clone();
    let moved: Vec<Balances> = thread::scope(|scope| {
        let clients: [_; CLIENTS] = std::array::from_fn(|client| {
            let (random, address, done) = (random.fork(), &address, &done);
            scope.spawn(move || transfer(address, client, random, done))
        });
        for kill in 1..=KILLS {
            eventually("more transfers are done", || {
                assert_eq!(balances(&server).iter().sum::<i64>(), 0);
                done.load(Relaxed) >= kill * CLIENTS * TRANSFERS / (KILLS + 1)
            });
            if random.bool() {
                server.play("POST /v1/compact => 200");
            }
            server.restart();
        }
        clients.map(|client| client.join().unwrap()).into()
    });

    let expected: Balances = std::array::from_fn(|n| moved.iter().map(|it| it[n]).sum());
    assert_eq!(balances(&server), expected);
    assert_eq!(server.version(), 1 + (CLIENTS * TRANSFERS) as u64);
}

/// One client's work. Returns what it moved.
fn transfer(
    address: &str,
    client: usize,
    mut random: fastrand::Rng,
    done: &AtomicUsize,
) -> Balances {
    let mut moved = Balances::default();
    for number in 0..TRANSFERS {
        let (from, to, sum) =
            (random.usize(..ACCOUNTS), random.usize(..ACCOUNTS), random.i64(1..99));
        let request = Request::new(address, "POST /v1/txn")
            .header(format!("Idempotency-Key: {client}-{number}"))
            .body(json!({"ops": [add(from, -sum), add(to, sum)]}).to_string());
        eventually("the transfer is acknowledged", || match random.u8(..8) {
            0 => request.try_begin().is_ok_and(|_hung_up| false),
            1 => request.try_send().is_ok_and(|_lost| false),
            _ => request.try_send().is_ok_and(|answer| answer.status == 200),
        });
        moved[from] -= sum;
        moved[to] += sum;
        done.fetch_add(1, Relaxed);
    }
    moved
}

fn add(account: usize, by: i64) -> Value {
    json!({"op": "add", "key": account.to_string(), "by": by})
}

fn balances(server: &Server) -> Balances {
    let page = server.request("GET /v1/keys?values=true").send().is(200).json();
    std::array::from_fn(|n| page["keys"][n]["value"].as_str().unwrap().parse().unwrap())
}
