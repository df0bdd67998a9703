use std::io::{self, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, kill_process};

use crate::events::Events;
use crate::harness::{Launch, Request, Signal, eventually};
use crate::transcript::both_servers;

#[test]
fn a_signal_ends_streams_waits_and_idle_connections() {
    for signal in [Signal::TERM, Signal::INT] {
        for mut server in both_servers(&[]) {
            let mut events = Events::open(server.request("GET /v1/watch"));
            let mut waiting = server.request("GET /v1/keys/a?wait=10m").begin();
            let _idle = server.connect();
            server.await_metric("kv_watchers", 2);

            server.signal(signal);

            events.expect(r#"progress {"version":0}"#).expect_end();
            waiting.answer().unwrap().meets("404 key-not-found");
            assert!(server.wait().success());
            assert!(server.log().contains("stopped") && !server.log().contains("out of time"));
        }
    }
}

#[test]
fn output_that_nobody_reads_holds_up_neither_writes_nor_the_exit() {
    let (mut full, _unread) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    io::copy(&mut io::repeat(0), &mut full).unwrap_err();
    while full.write(&[0]).is_ok() {}
    full.set_nonblocking(false).unwrap();

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let launch = Launch::new("kvgroup");
    let mut command = launch.command(&address);
    command.stdout(OwnedFd::from(full.try_clone().unwrap())).stderr(OwnedFd::from(full));
    let mut child = command.spawn().unwrap();
    let put = Request::new(&address, "PUT /v1/keys/a");
    eventually("it stores a write", || put.try_send().is_ok_and(|answer| answer.status == 201));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    eventually("it exits", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}

#[cfg(target_os = "linux")]
mod with_a_held_sync {
    use crate::batches::{faulty, hold_sync};

    use super::*;

    #[test]
    fn accepted_writes_are_stored_if_there_is_time() {
        let mut server = faulty("kvgroup", &[]);
        let mut writes = hold_sync(&server, &["PUT /v1/keys/a", "PUT /v1/keys/b"]);
        let mut late =
            server.ask("PUT /v1/keys/c | Content-Length: 1 | Expect: 100-continue").begin();
        late.head().unwrap().is(100);
        server.signal(Signal::TERM);
        eventually("it stops listening", || server.request("GET /healthz").try_send().is_err());
        late.write("x").unwrap();
        late.answer().unwrap().meets(r#"503 store-unavailable | {"outcome":"not-applied"}"#);

        server.disk().release();
        writes.iter_mut().for_each(|write| write.answer().unwrap().meets("201"));
        assert!(server.wait().success());
        server.restart();
        server.play("GET /v1/keys/b => 200\nGET /v1/keys/c => 404 key-not-found");
    }

    #[test]
    fn each_write_is_told_its_fate_if_the_disk_never_answers() {
        let mut server = faulty("kvgroup", &[]);
        let mut writes = hold_sync(&server, &["PUT /v1/keys/a", "PUT /v1/keys/b"]);
        server.signal(Signal::TERM);
        for (write, outcome) in writes.iter_mut().zip(["unknown", "not-applied"]) {
            write.answer().unwrap().meets(&format!("503 store-unavailable | ~\"{outcome}\""));
        }
        assert!(server.wait().success());
        server.disk().release();
        server.restart();
        server.play("GET /v1/keys/b => 404 key-not-found");
    }
}
