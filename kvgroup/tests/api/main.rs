//! The HTTP API of the real servers.

#[path = "../harness/mod.rs"]
mod harness;

use harness::Launch;

#[test]
fn either_server_opens_what_the_other_stored() {
    let mut server = Launch::new("kvgroup").start();
    server.request("PUT /v1/keys/a").body("one").send().is(201);
    server.launch.program = "kvd";
    server.restart();
    assert_eq!(
        server.recovered,
        "recovered 1 keys from 1 records, cut 0 bytes from the end of the log"
    );
    server.request("PUT /v1/keys/a").header("If-Match: \"1\"").body("two").send().is(204);
    assert!(server.stop().success());
    server.launch.program = "kvgroup";
    server.restart();
    assert_eq!(server.request("GET /v1/keys/a").send().is(200).text(), "two");
}
