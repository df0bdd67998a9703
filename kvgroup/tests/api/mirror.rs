//! A watcher that keeps a copy of the store through disconnections, restarts and compactions.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::events::Events;
use crate::harness::{Server, seeded};

/// Keys and their values.
type Picture = BTreeMap<String, String>;

#[derive(Default)]
struct Mirror {
    picture: Picture,
    version: u64,
    events: Option<Events>,
    relists: usize,
}

#[test]
fn a_watcher_rebuilds_the_exact_store_or_is_told_gone() {
    let relists = count_relists(&["--history-memory", "8KiB", "--history-disk", "0"]);
    assert!((1..50).contains(&relists), "it listed {relists} times");
}

#[test]
fn a_watcher_rebuilds_the_exact_store_from_the_disk_too() {
    let relists = count_relists(&["--history-memory", "8KiB"]);
    assert!(relists < 50, "it listed {relists} times");
}

fn count_relists(flags: &[&str]) -> usize {
    let (mut server, mut random) = (Server::with(flags), seeded());
    let mut truth = vec![Picture::new()];
    let mut mirror = Mirror::default();
    for round in 1..=100 {
        // Now and then, more than the history holds.
        for _ in 0..if round % 25 == 0 { 60 } else { random.usize(..4) } {
            write(&server, &mut random, &mut truth);
        }
        match random.u8(..12) {
            _ if round % 25 == 24 => mirror.events = None,
            0 => server.restart(),
            1 => server.play("POST /v1/compact => 200"),
            2..5 => mirror.events = None,
            _ => mirror.follow(&server, random.u64(mirror.version..truth.len() as u64), &truth),
        }
    }
    mirror.follow(&server, server.version(), &truth);
    assert_eq!(Some(&mirror.picture), truth.last());
    mirror.relists
}

/// Sends a random transaction, and adds the picture at its version to `truth`.
fn write(server: &Server, random: &mut fastrand::Rng, truth: &mut Vec<Picture>) {
    let mut picture = truth.last().unwrap().clone();
    let mut ops = Vec::new();
    for is_last in [false, false, true] {
        let (key, value) = (format!("{:02}", random.u8(..30)), random.u64(..).to_string());
        ops.push(match random.u8(..8) {
            0 if !is_last => {
                picture.retain(|name, _| name[..1] != key[..1]);
                json!({"op": "delete_prefix", "prefix": key[..1]})
            }
            1..4 if !is_last => {
                picture.remove(&key);
                json!({"op": "delete", "key": key})
            }
            _ => {
                picture.insert(key.clone(), value.clone());
                json!({"op": "put", "key": key, "value": value})
            }
        });
    }
    assert_eq!(server.transact(ops).is(200).json()["version"], truth.len());
    truth.push(picture);
}

impl Mirror {
    fn follow(&mut self, server: &Server, until: u64, truth: &[Picture]) {
        while self.version < until {
            match self.events.as_mut().map(Events::try_next) {
                Some(Ok(Some(event))) if event.kind == "change" => {
                    self.version += 1;
                    assert_eq!(event.id, Some(self.version));
                    event.data["changes"].as_array().unwrap().iter().for_each(|it| self.apply(it));
                }
                Some(Ok(Some(event))) if event.kind == "progress" => {
                    assert_eq!(event.id, Some(self.version));
                }
                _ => self.reconnect(server),
            }
            assert_eq!(self.picture, truth[self.version as usize], "at {}", self.version);
        }
    }

    fn reconnect(&mut self, server: &Server) {
        let mut watch =
            server.ask(&format!("GET /v1/watch | Last-Event-ID: {}", self.version)).begin();
        let head = watch.head().unwrap();
        self.events = (head.status == 200).then(|| Events::after_head(watch));
        if self.events.is_none() {
            head.is(410);
            let page = server.request("GET /v1/keys?values=true").send().is(200).json();
            self.picture.clear();
            page["keys"].as_array().unwrap().iter().for_each(|key| self.apply(key));
            self.version = page["version"].as_u64().unwrap();
            self.relists += 1;
        }
    }

    fn apply(&mut self, change: &Value) {
        let key = change["key"].as_str().unwrap().to_owned();
        match change["value"].as_str() {
            Some(value) => self.picture.insert(key, value.to_owned()),
            None => self.picture.remove(&key),
        };
    }
}
