//! The same random requests and watches go to a real etcd and to us, and the answers must be equal.
//!
//! Two documented differences are made up for. Where a lease takes a revision here and not there, etcd
//! is given a put of a key below all the others. And the events of one revision are put in key order,
//! leaving out a key that its transaction may both put and delete, for which etcd has two events.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;

use serde::Serialize;
use serde_json::{Value, json};

use super::programs::Program;
use super::random::Random;
use super::*;
use crate::harness::free_address;
use crate::harness::{Request, eventually, seeded};

const ROUNDS: usize = 100;
const REQUESTS_PER_ROUND: usize = 50;

struct Pair {
    /// etcd, and then kvgroup.
    addresses: [String; 2],
    clients: [Etcd; 2],
    random: Random,
    compacted: i64,
    /// The keys that may have changed twice in one revision.
    changed_twice: HashSet<(i64, Bytes)>,
}

#[test]
#[ignore = "needs etcd; .ci/etcd runs it"]
fn etcd_answers_the_same() {
    let (server, address) = (Server::start(), free_address());
    let (url, peer) = (format!("http://{address}"), format!("http://{}", free_address()));
    let mut etcd = Command::new("etcd");
    etcd.args(["--log-level=error", "--unsafe-no-fsync"]);
    etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
    etcd.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    let _etcd = Program::start(&server, etcd.arg(format!("--initial-cluster=default={peer}")));
    eventually("etcd answers", || {
        Request::new(&address, "GET /health").try_send().is_ok_and(|it| it.status == 200)
    });

    let clients = [Etcd(Client::connect(&address, PATIENCE).unwrap()), Etcd::of(&server)];
    let random = Random { rng: seeded(), now: 1 };
    let mut pair = Pair {
        addresses: [address, server.address.clone()],
        clients,
        random,
        compacted: 0,
        changed_twice: HashSet::new(),
    };
    (0..ROUNDS).for_each(|_| pair.round());
}

impl Pair {
    fn round(&mut self) {
        let mut streams = self.clients.each_ref().map(Etcd::watches);
        let mut heard = [(); 2].map(|()| Heard::default());
        let mut last_start = 0;
        for index in 0..REQUESTS_PER_ROUND {
            if index % 10 == 0 {
                // The first is sure to be created, or a progress request would get no answer.
                let mut create = if index == 0 { watch("a", 0) } else { self.random.watch() };
                // At the floor itself, etcd no longer has the previous values.
                if create.start_revision != 0 {
                    create.start_revision = create.start_revision.max(self.compacted + 1);
                }
                last_start = last_start.max(create.start_revision);
                for (stream, heard) in streams.iter_mut().zip(&mut heard) {
                    stream.create(create.clone());
                    while !heard.add(stream.next()).created {}
                }
            }
            self.request();
        }
        while self.random.now < last_start {
            self.request();
        }
        for (stream, heard) in streams.iter_mut().zip(&mut heard) {
            heard.until_progress(stream);
            heard.events.retain(|(_, revision, key), _| {
                !self.changed_twice.contains(&(*revision, key.clone()))
            });
        }
        for name in heard[0].events.keys().chain(heard[1].events.keys()) {
            assert_eq!(heard[0].events.get(name), heard[1].events.get(name), "{name:?}");
        }
        assert_eq!(heard[0], heard[1]);
        drop(streams);
        if self.random.one_in(3) {
            self.compact();
        }
    }

    fn request(&mut self) {
        let random = &mut self.random;
        let id = random.lease();
        match random.rng.u8(..20) {
            0..4 => {
                let put = random.put();
                self.compare::<PutResponse>("KV/Put", "kv/put", &put)
            }
            4..8 => {
                let range = random.range();
                self.compare::<RangeResponse>("KV/Range", "kv/range", &range)
            }
            8 => {
                let delete = random.delete();
                self.compare::<DeleteRangeResponse>("KV/DeleteRange", "kv/deleterange", &delete)
            }
            9 | 10 => self.compare::<LeaseGrantResponse>(
                "Lease/LeaseGrant",
                "lease/grant",
                &LeaseGrantRequest { id, ttl: 9000 },
            ),
            11 if random.rng.bool() => self.compare::<HeaderResponse>(
                "Lease/LeaseRevoke",
                "lease/revoke",
                &LeaseRevokeRequest { id },
            ),
            11 => {
                self.compare::<LeaseLeasesResponse>("Lease/LeaseLeases", "lease/leases", &Empty {})
            }
            12 => {
                let request = LeaseTimeToLiveRequest { id, keys: true };
                self.compare::<LeaseTimeToLiveResponse>(
                    "Lease/LeaseTimeToLive",
                    "lease/timetolive",
                    &request,
                )
            }
            _ => {
                let txn = random.txn_with_one_kind_of_fault();
                self.compare::<TxnResponse>("KV/Txn", "kv/txn", &txn);
                self.changed_twice.extend(put_and_deleted(&txn).map(|key| (self.random.now, key)));
            }
        }
    }

    fn compact(&mut self) {
        let revision = self.random.revision();
        self.compare::<HeaderResponse>(
            "KV/Compact",
            "kv/compaction",
            &CompactionRequest { revision, physical: true },
        );
        if revision > self.compacted.max(1) && revision <= self.random.now {
            self.compacted = revision;
            for client in &self.clients {
                let mut watches = client.watches();
                watches.create(watch("a", revision - 1));
                watches.expect(&["0 created", &format!("0 canceled {revision}")]);
            }
        }
    }

    /// Sends a request to both, as gRPC or as JSON.
    fn compare<R: Message + Default + Serialize>(
        &mut self,
        method: &str,
        path: &str,
        request: &(impl Message + Serialize),
    ) {
        let (text, as_json) = (json!(request).to_string(), self.random.one_in(4));
        let [mut theirs, mut ours] = [0, 1].map(|side| {
            if as_json {
                let answer = Request::new(&self.addresses[side], &format!("POST /v3/{path}"))
                    .body(&text)
                    .send();
                return json!({"status": answer.status, "body": answer.json()});
            }
            match self.clients[side].0.call::<R>(&format!("etcdserverpb.{method}"), request) {
                Ok(response) => json!({"body": response}),
                Err(status) => {
                    json!({"body": {"code": status.code() as i32, "message": status.message()}})
                }
            }
        });
        let [before, now] = self.clients.each_ref().map(Etcd::revision);
        if path.starts_with("lease/") && before + 1 == now {
            theirs["body"]["header"]["revision"] = self.clients[0].put("\0", "").to_string().into();
        }
        self.random.now = now;
        normalize(&mut theirs);
        normalize(&mut ours);
        assert!(theirs == ours, "{method} {text}\netcd: {theirs}\nours: {ours}");
    }
}

fn put_and_deleted(txn: &TxnRequest) -> impl Iterator<Item = Bytes> {
    fn all_ops(txn: &TxnRequest) -> Vec<&RequestOp> {
        let ops = txn.success.iter().chain(&txn.failure);
        ops.flat_map(|op| op.request_txn.as_ref().map_or(vec![op], all_ops)).collect()
    }
    let deletes =
        Vec::from_iter(all_ops(txn).into_iter().filter_map(|op| op.request_delete_range.as_ref()));
    let keys = all_ops(txn).into_iter().filter_map(|op| Some(op.request_put.as_ref()?.key.clone()));
    keys.filter(move |key| {
        deletes.iter().any(|it| {
            it.key == key || (it.key < key && (it.range_end == "\0" || it.range_end > key))
        })
    })
}

/// Removes what names the server, or depends on time or on the order of a hash map.
fn normalize(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|name, _| {
                !matches!(&**name, "cluster_id" | "member_id" | "raft_term" | "error")
            });
            if members.contains_key("grantedTTL") {
                members.remove("TTL");
            }
            for (name, member) in members {
                if let ("keys" | "leases", Value::Array(items)) = (&**name, &mut *member) {
                    items.sort_by_key(Value::to_string);
                }
                normalize(member);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(normalize),
        _ => {}
    }
}

/// What one stream has been sent.
#[derive(Debug, Default, PartialEq)]
struct Heard {
    created: Vec<(i64, i64, String)>,
    /// By watch, revision and key.
    events: BTreeMap<(i64, i64, Bytes), Event>,
    progress: i64,
}

impl Heard {
    fn add(&mut self, message: WatchResponse) -> WatchResponse {
        let (id, revision) = (message.watch_id, message.header.as_ref().unwrap().revision);
        if message.created {
            self.created.push((id, revision, message.cancel_reason.clone()));
        } else if id == -1 {
            self.progress = revision;
        }
        for event in &message.events {
            let KeyValue { key, mod_revision, .. } = event.kv.clone().unwrap();
            let later = (id, mod_revision + 1, Bytes::new())..(id + 1, 0, Bytes::new());
            assert!(self.events.range(later).next().is_none(), "events come in order");
            self.events.insert((id, mod_revision, key), event.clone());
        }
        message
    }

    /// etcd drops a progress request while a watch lags. A refused watch after each request makes sure
    /// that some answer comes.
    fn until_progress(&mut self, stream: &mut Watches) {
        let created = self.created.len();
        eventually("all watches have caught up", || {
            stream.ask_for_progress();
            stream.create(watch("b..a", 0));
            while !self.add(stream.next()).created {}
            self.progress > 0
        });
        self.created.truncate(created);
    }
}
