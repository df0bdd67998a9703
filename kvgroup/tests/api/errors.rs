use crate::harness::Server;
use crate::transcript::transcript;

#[test]
fn unknown_routes_and_methods_are_problems_and_nothing_redirects() {
    transcript(
        "
        GET /                        => 404 no-such-route | ~/openapi.json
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
