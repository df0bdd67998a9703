use crate::harness::Server;
use crate::transcript::transcript;

#[test]
fn at_reads_the_store_as_it_was() {
    transcript(
        r#"
        PUT /v1/keys/a | =one    => 201
        PUT /v1/keys/b | =bee    => 201
        PUT /v1/keys/a | =two    => 204
        DELETE /v1/keys/b        => 204
        PUT /v1/keys/c           => 201
        GET /v1/keys/a?at=0      => 404 key-not-found
        GET /v1/keys/a?at=2      => 200 | =one | ETag: "1"
        GET /v1/keys/b?at=3      => 200 | =bee
        GET /v1/keys/b?at=4      => 404 key-not-found
        GET /v1/keys/a?at=2 | If-None-Match: "1" => 304
        GET /v1/keys?at=2&after=a&values=true => 200 | {"keys":[
            {"key":"b","version":2,"size":3,"value":"bee","time":"*"}],"next_after":null,"version":2}
        GET /v1/keys/a?at=6          => 400 invalid-request | ~future
        GET /v1/keys?at=6            => 400 invalid-request
        GET /v1/keys/a?at=1&wait=1s  => 400 invalid-request
        GET /v1/keys/a?at=-1         => 400 invalid-request
        GET /v1/keys/a?at=           => 400 invalid-request
        "#,
    );
}

#[test]
fn oldest_version_is_the_lowest_valid_at_or_after() {
    let server = Server::with(&["--history-memory", "16KiB"]);
    for _ in 0..20 {
        server.put_bytes("a", 2000);
    }
    let oldest = server.status()["oldest_version"].as_u64().unwrap();
    let (gone, before) =
        (format!(r#"410 history-gone | {{"oldest_version":{oldest}}}"#), oldest - 1);
    server.play(&format!(
        r#"
        GET /v1/keys/a?at={oldest}           => 200 | ETag: "{oldest}"
        HEAD /v1/watch?after={oldest}        => 200
        GET /v1/keys/a?at={before}           => {gone} | ~or a later one
        GET /v1/keys?at={before}             => {gone}
        GET /v1/logs/l/entries?at={before}   => {gone}
        GET /v1/watch?after={before}         => {gone} | ~list the keys again
        GET /v1/watch?after=21               => {gone}
        "#
    ));
}

#[test]
fn a_restart_keeps_the_history_since_the_newest_snapshot() {
    let mut server = Server::start();
    server.play(
        "PUT /v1/keys/a | =1 => 201
         PUT /v1/keys/a | =2 => 204
         POST /v1/compact    => 200
         PUT /v1/keys/a | =3 => 204
         GET /v1/keys/a?at=1 => 200 | =1",
    );
    server.restart();
    server.play(
        r#"GET /v1/keys/a?at=1 => 410 history-gone | {"oldest_version":2}
           GET /v1/keys/a?at=2 => 200 | =2"#,
    );
}
