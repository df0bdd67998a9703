//! Watches, and the promise that a progress message makes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use super::*;

impl Watches {
    /// Checks the next messages, each written as its watch's id and what it says.
    #[track_caller]
    pub(super) fn expect(&mut self, messages: &[&str]) {
        for expected in messages {
            let it = self.next();
            let said = match (it.created, it.canceled) {
                (true, false) => "created".to_owned(),
                (true, true) => it.cancel_reason,
                (false, true) => format!("canceled {}", it.compact_revision),
                _ if it.events.is_empty() => format!("progress {}", it.header.unwrap().revision),
                _ => show(it.events.iter().flat_map(|event| event.prev_kv.iter().chain(&event.kv))),
            };
            assert_eq!(&format!("{} {said}", it.watch_id), expected);
        }
    }
}

#[test]
fn watches_start_in_the_past_the_present_or_the_future() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    etcd.put("a", "1");
    etcd.put("a", "2");
    let mut watches = etcd.watches();
    watches.create(WatchCreateRequest { prev_kv: true, watch_id: 1, ..watch("a", 3) });
    watches.expect(&["1 created", "1 a=1@2 a=2@3"]);
    watches.create(watch("b..c", 5));
    watches.create(WatchCreateRequest { filters: vec![filter_type::NOPUT], ..watch("..", 0) });
    watches.create(WatchCreateRequest { watch_id: 1, ..watch("a", 0) });
    watches.create(watch("b..a", 0));
    watches.0.send(&WatchRequest {
        cancel_request: Some(WatchCancelRequest { watch_id: 1 }),
        ..Default::default()
    });
    watches.0.send_bytes("", true);
    watches.expect(&[
        "0 created",
        "2 created",
        "-1 mvcc: duplicate watch ID provided on the WatchStream",
        "-1 mvcc: watcher range is empty",
        "1 canceled 0",
    ]);
    etcd.put("b", "3");
    etcd.txn(then([put("b", "4").op(), put("bb", "5").op()])).unwrap();
    watches.expect(&["0 b=4@5 bb=5@5"]);
    etcd.delete("a").unwrap();
    watches.expect(&["2 a=@6"]);
}

#[test]
fn a_watch_below_the_floor_is_told_where_it_can_start() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    etcd.put("a", "1");
    etcd.delete("a").unwrap();
    etcd.compact(3).unwrap();
    let mut watches = etcd.watches();
    watches.create(watch("a", 2));
    watches.create(watch("a", 3));
    watches.expect(&["0 created", "0 canceled 3", "1 created", "1 a=@3"]);
}

#[test]
fn progress_never_runs_ahead_of_an_event_nor_behind_one() {
    let server = Server::start();
    let (etcd, is_done) = (Etcd::of(&server), AtomicBool::new(false));
    for _ in 0..20 {
        etcd.put("a", &"x".repeat(10_000));
    }
    thread::scope(|scope| {
        // Every revision changes the one key, so a watch must see them all.
        let write =
            || (0..5000).take_while(|_| !is_done.load(Relaxed)).for_each(|_| _ = etcd.put("a", ""));
        let _writers = [(); 3].map(|()| scope.spawn(write));
        let (mut watches, mut seen) = (etcd.watches(), HashMap::new());
        for _ in 0..30 {
            watches.create(watch("a", 2));
            watches.ask_for_progress();
            let progress = loop {
                let message = watches.next();
                if message.watch_id == -1 {
                    break message.header.unwrap().revision;
                }
                let last = seen.entry(message.watch_id).or_insert(1);
                for event in message.events {
                    *last += 1;
                    assert_eq!(event.kv.unwrap().mod_revision, *last);
                }
            };
            assert!(seen.values().all(|last| *last == progress), "{progress}: {seen:?}");
        }
        is_done.store(true, Relaxed);
    });
}

#[test]
fn a_quiet_watch_hears_of_progress_if_it_asks_and_at_shutdown() {
    let mut server = Server::with(&["--idle-timeout", "1s"]);
    let etcd = Etcd::of(&server);
    let (mut asking, mut quiet) = (etcd.watches(), etcd.watches());
    quiet.create(watch("a", 0));
    quiet.ask_for_progress();
    quiet.expect(&["0 created", "-1 progress 1"]);
    etcd.put("b", "");
    asking.create(WatchCreateRequest { progress_notify: true, ..watch("a", 0) });
    asking.expect(&["0 created", "0 progress 2"]);
    assert!(server.stop().success());
    quiet.expect(&["0 progress 2"]);
    assert_fails(quiet.0.receive::<WatchResponse>(), Code::Unavailable, "server stopped");
}

#[test]
fn a_quiet_watch_hears_of_progress_before_it_could_no_longer_resume() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    let mut watches = etcd.watches();
    watches.create(watch("a", 0));
    watches.expect(&["0 created"]);
    etcd.put("b", "");
    etcd.compact(2).unwrap();
    watches.expect(&["0 progress 2"]);
}

#[test]
fn progress_waits_for_a_watch_that_reads_the_disk() {
    let mut server = Server::with(&["--history-memory", "1"]);
    for (key, value) in [("a", "1"), ("a", "2"), ("b", ""), ("b", "")] {
        Etcd::of(&server).put(key, value);
    }
    server.restart();
    let mut watches = Etcd::of(&server).watches();
    watches.create(WatchCreateRequest { prev_kv: true, ..watch("a", 3) });
    watches.ask_for_progress();
    watches.expect(&["0 created", "0 a=1@2 a=2@3", "-1 progress 5"]);
}
