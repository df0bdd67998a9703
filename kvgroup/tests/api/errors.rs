use crate::harness::Server;
use crate::transcript::transcript;

#[test]
fn unknown_routes_and_methods_are_problems_and_nothing_redirects() {
    transcript(
        "
        GET /v1                      => 404 no-such-route | ~/openapi.json
        GET /v1/status/              => 404 no-such-route
        GET //v1/keys/a              => 404 no-such-route
        GET /v1/logs/a/b/head        => 404 no-such-route
        OPTIONS *                    => 404 no-such-route
        POST /v1/keys/a              => 405 method-not-allowed | Allow: GET, HEAD, PUT, DELETE
        DELETE /v1/keys?prefix=a     => 405 method-not-allowed | Allow: GET, HEAD
        GET /v1/txn                  => 405 method-not-allowed | Allow: POST
        GET /v1/compact              => 405 method-not-allowed | Allow: POST
        PATCH /v1/logs/l/entries/0   => 405 method-not-allowed | Allow: PUT
        ",
    );
}

#[test]
fn an_unknown_or_repeated_parameter_is_refused() {
    transcript(
        r#"
        PUT /v1/keys/a?tll=5s         => 400 invalid-request | ~tll | ~takes ttl
        PUT /v1/keys/a?ttl=5s&ttl=5s  => 400 invalid-request | ~twice
        PUT /v1/keys/a?ttl=5&%74tl=6  => 400 invalid-request | ~twice
        PUT /v1/keys/a?at=1           => 400 invalid-request
        PUT /v1/logs/l/entries/0?ttl=5s => 400 invalid-request
        DELETE /v1/keys/a?version=1   => 400 invalid-request
        POST /v1/txn?dry_run | {}     => 400 invalid-request
        GET /v1/watch?from=1          => 400 invalid-request
        GET /healthz?x=1              => 400 invalid-request
        GET /healthz                  => 200 | ~"last_sequence":0
        "#,
    );
}

#[test]
fn what_is_not_http_is_refused_and_harms_nobody() {
    let server = Server::start();
    let huge = format!("GET /healthz HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(200_000));
    for (bytes, status) in [
        ("PUT /v1/keys/a b HTTP/1.1\r\n\r\n", 400),
        ("PUT /v1/keys/a HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nxx", 400),
        ("PUT /v1/keys/a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (&huge, 431),
    ] {
        let mut connection = server.connect();
        connection.write(bytes).unwrap();
        connection.answer().unwrap().is(status);
    }
    server.play(r#"PUT /v1/keys/a => 201 | ETag: "1""#);
}

#[test]
fn pipelined_requests_are_answered_in_order_also_after_a_refusal() {
    let server = Server::start();
    let requests =
        ["PUT /v1/keys/a | If-Match: * | =no", "PUT /v1/keys/a | =yes", "GET /v1/keys/a"];
    let mut connection = server.connect();
    connection.write(requests.map(|request| server.ask(request).bytes()).concat()).unwrap();
    for expected in ["412 condition-failed | no Connection", "201", "200 | =yes"] {
        connection.answer().unwrap().meets(expected);
    }
}

#[test]
fn an_answer_that_leaves_the_body_unread_says_that_the_connection_closes() {
    Server::start().play(
        "
        PUT /v1/keys/a | Content-Length: 9000000        => 413 too-large | Connection: close
        PUT /v1/keys/a?x | Content-Length: 9            => 400 invalid-request | Connection: close
        PUT /v1/keys/a | Origin: null | Content-Length: 9 => 403 forbidden | Connection: close
        POST /v1/keys/a | Content-Length: 9             => 405 method-not-allowed | Connection: close
        GET /healthz | Content-Length: 9                => 200 | Connection: close
        PUT /v1/keys/a?x                                => 400 invalid-request | no Connection
        ",
    );
}

#[test]
fn a_compressed_body_is_refused_and_nothing_is_stored() {
    transcript(
        r#"
        PUT /v1/keys/a | Content-Encoding: gzip | =x
            => 415 unsupported-encoding | Accept-Encoding: identity | Connection: close
        PUT /v1/logs/l/entries/0 | Content-Encoding: identity, br | =x => 415 unsupported-encoding
        POST /v1/txn | Content-Encoding: zstd | {}            => 415 unsupported-encoding
        PUT /v1/keys/a | Transfer-Encoding: gzip, chunked     => 415 unsupported-encoding
        PUT /v1/keys/a | Content-Encoding: Identity | =x      => 201 | ETag: "1"
        "#,
    );
}

#[test]
fn a_second_host_is_refused() {
    transcript("GET /healthz | Host: localhost | Host: localhost => 400 invalid-header");
}

#[test]
fn a_head_may_have_64_kib_and_not_a_byte_more() {
    let server = Server::start();
    let request = |pad| server.request("GET /healthz").header(format!("X: {}", "x".repeat(pad)));
    let room = (64 << 10) - request(0).bytes().len();
    request(room).send().is(200);
    request(room + 1).send().is(431);
    request(100_000).send().is(431);
}

#[test]
fn a_get_of_what_looks_like_a_directory_shows_the_list_request() {
    let server = Server::start();
    let script = r#"
        GET /v1/keys/?prefix=a       => 400 invalid-request | ~GET /v1/keys?prefix=a"
        GET /v1/keys/                => 400 invalid-key | ~GET /v1/keys"
        GET /v1/keys/app/            => 404 key-not-found | ~GET /v1/keys?prefix=app/"
        GET /v1/keys/app/?recurse    => 400 invalid-request | ~GET /v1/keys?prefix=app/"
        GET /v1/keys/a+b&c%2F        => 404 key-not-found | ~GET /v1/keys?prefix=a%2Bb%26c/"
        GET /v1/keys/app             => 404 key-not-found | {"detail":"there is no key \"app\""}
    "#;
    // The same with and without keys under it, so the hint gives none away.
    server.play(script);
    server.play("PUT /v1/keys/app/a => 201");
    server.play(script);
}
