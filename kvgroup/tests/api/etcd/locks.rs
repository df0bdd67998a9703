//! The lock and election services.

use super::*;
use crate::harness::eventually;

fn begin(etcd: &Etcd, method: &str, request: &impl Message) -> Stream {
    let mut call = etcd.0.open(method).unwrap();
    call.send_bytes(frame(request), true);
    call
}

#[test]
fn a_lock_goes_to_the_next_contender_that_is_still_there() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    let contenders = || etcd.range(range("job/..job0")).unwrap().count;
    let [mut first, gone, mut expired, mut last] = [13, 12, 11, 10].map(|lease| {
        etcd.grant(lease, 600).unwrap();
        let call = begin(&etcd, "v3lockpb.Lock/Lock", &LockRequest { name: bytes("job"), lease });
        eventually("it is in the queue", || contenders() == 14 - lease);
        call
    });
    let key = first.receive::<LockResponse>().unwrap().unwrap().key;
    assert_eq!(key, "job/d");
    drop(gone);
    eventually("a client that hangs up leaves the queue", || contenders() == 3);
    etcd.revoke(11).unwrap();
    let unlocked: HeaderResponse =
        etcd.0.call("v3lockpb.Lock/Unlock", &UnlockRequest { key }).unwrap();
    assert_fails(expired.receive::<LockResponse>(), Code::Unknown, "mutex: session is expired");
    let LockResponse { header, key } = last.receive().unwrap().unwrap();
    assert_eq!((key, header), (bytes("job/a"), unlocked.header));
}

#[test]
fn an_observer_sees_each_value_of_each_leader() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    let election = LeaderRequest { name: bytes("boss") };
    let leader = || etcd.0.call::<LeaderResponse>("v3electionpb.Election/Leader", &election);
    assert_fails(leader(), Code::Unknown, "election: no leader");
    let mut observer = begin(&etcd, "v3electionpb.Election/Observe", &election);
    let mut observed = || observer.receive::<LeaderResponse>().unwrap().unwrap().kv.unwrap().value;
    let campaign = |value| {
        let request = CampaignRequest {
            name: bytes("boss"),
            lease: etcd.grant(0, 600).unwrap().id,
            value: bytes(value),
        };
        begin(&etcd, "v3electionpb.Election/Campaign", &request)
    };
    let ada = campaign("ada").receive::<CampaignResponse>().unwrap().unwrap().leader;
    assert_eq!(ada.as_ref().unwrap().name, "boss");
    assert_eq!(observed(), "ada");
    let mut bob = campaign("bob");
    let proclamation = ProclaimRequest { leader: ada.clone(), value: bytes("still ada") };
    let proclaim = || etcd.0.call::<Empty>("v3electionpb.Election/Proclaim", &proclamation);
    proclaim().unwrap();
    assert_eq!(observed(), "still ada");
    etcd.0.call::<Empty>("v3electionpb.Election/Resign", &ResignRequest { leader: ada }).unwrap();
    bob.receive::<CampaignResponse>().unwrap().unwrap();
    assert_eq!((observed(), leader().unwrap().kv.unwrap().value), (bytes("bob"), bytes("bob")));
    assert_fails(proclaim(), Code::Unknown, "election: not leader");
}

#[test]
#[cfg(target_os = "linux")]
fn a_contender_that_hangs_up_while_its_key_is_stored_leaves_no_lock() {
    let server = crate::harness::Launch::new("kvgroup").faulty_disk().start();
    let etcd = Etcd::of(&server);
    let granted = etcd.grant(1, 600).unwrap().header.unwrap().revision;
    server.disk().hold();
    let call = begin(&etcd, "v3lockpb.Lock/Lock", &LockRequest { name: bytes("job"), lease: 1 });
    server.disk().wait_until_held();
    drop(call);
    server.await_metric("kv_queue_depth", 1);
    server.disk().release();
    eventually("the key has come and gone", || etcd.revision() == granted + 2);
    assert_eq!(etcd.show("job.."), "");
}
