use crate::harness::{Launch, Server};

#[test]
fn a_foreign_origin_or_host_is_refused() {
    Server::with(&["--allow-host", "kv.test"]).play(
        "
        POST /v1/txn | Origin: https://other.test | {}                    => 403 forbidden
        POST /v1/txn | Origin: null | {}                                  => 403 forbidden
        GET /healthz | Host: localhost:1 | Origin: http://localhost:2     => 403 forbidden
        GET /healthz | Host: localhost:1 | Origin: https://localhost:1    => 200
        GET /healthz | Host: other.test                   => 403 forbidden | ~--allow-host
        GET /healthz | Host: other.test | Origin: http://other.test       => 403 forbidden
        GET /healthz | Host: localhost.other.test                         => 403 forbidden
        GET /healthz | Host: 127.0.0.1.other.test:80                      => 403 forbidden
        GET /healthz | Host: LOCALHOST                                    => 200
        GET /healthz | Host: 192.0.2.1                                    => 200
        GET /healthz | Host: [::1]:7001                                   => 200
        GET /healthz | Host: kv.test:7001                                 => 200
        ",
    );
}

#[test]
fn with_tokens_or_allow_anonymous_any_host_will_do_but_not_any_origin() {
    let with_tokens = Launch::new("kvgroup").tokens("t admin").start();
    for server in [with_tokens, Server::with(&["--allow-anonymous"])] {
        server.play(
            "GET /healthz | Host: kv.test                             => 200
             GET /healthz | Host: kv.test | Origin: http://other.test => 403 forbidden",
        );
    }
}

#[test]
fn an_allowed_origin_needs_no_token_for_a_preflight_and_reads_every_header() {
    let flags =
        ["--allow-origin", "https://App.test/", "--allow-origin", "http://b.test,http://c.test"];
    Launch::new("kvgroup").flags(&flags).tokens("t admin").start().play(
        r#"
        OPTIONS /v1/keys/a | Origin: https://app.test | Access-Control-Request-Method: PUT
            | Access-Control-Request-Headers: authorization,if-match
            => 204 | Access-Control-Allow-Origin: https://app.test | Vary: Origin
            | Access-Control-Allow-Methods: PUT | no Access-Control-Allow-Credentials
            | Access-Control-Allow-Headers: authorization,if-match
        PUT /v1/keys/a | Origin: https://app.test | Authorization: Bearer t
            => 201 | Access-Control-Allow-Origin: https://app.test
            | Access-Control-Expose-Headers: etag | no Access-Control-Allow-Credentials
        GET /v1/keys/a | Origin: http://c.test
            => 401 unauthorized | Access-Control-Allow-Origin: http://c.test
            | Access-Control-Expose-Headers: content-type, cache-control, x-content-type-options,
              www-authenticate
        OPTIONS /v1/keys/a | Origin: https://app.test => 405 method-not-allowed
        GET /v1/keys/a | Authorization: Bearer t
            => 200 | Vary: Origin | no Access-Control-Allow-Origin
        "#,
    );
}

#[test]
fn an_allowed_origin_cannot_borrow_a_password_that_the_browser_remembers() {
    // A form's POST has no preflight, and the browser adds the password: here me:t.
    let push = "POST /v1/keys/jobs/ | Authorization: Basic bWU6dA== | Host: localhost";
    let flags = ["--allow-origin", "https://app.test,http://localhost"];
    Launch::new("kvgroup").flags(&flags).tokens("t admin").start().play(&format!(
        "{push} | Origin: https://app.test
             => 403 forbidden | ~Bearer | Access-Control-Allow-Origin: https://app.test
         {push} | Origin: http://localhost => 201"
    ));
    // Without tokens, the password is a proxy's.
    Server::with(&flags).play(&format!("{push} | Origin: https://app.test => 201"));
}

#[test]
fn allowing_one_origin_allows_no_other_and_no_host() {
    let server = Server::with(&["--allow-origin", "https://app.test"]);
    for origin in
        ["http://app.test", "https://app.test:8443", "https://app.test.other.test", "null"]
    {
        server.play(&format!(
            "PUT /v1/keys/a | Origin: {origin}
                 => 403 forbidden | ~--allow-origin | ~proxy | no Access-Control-Allow-Origin
             OPTIONS /v1/keys/a | Origin: {origin} | Access-Control-Request-Method: PUT
                 => 403 forbidden | no Access-Control-Allow-Methods"
        ));
    }
    server.play(
        "GET /healthz | Origin: https://app.test                  => 200
         GET /healthz | Origin: https://app.test | Host: app.test => 403 forbidden | ~--allow-host",
    );
    let (code, errors) =
        Launch::new("kvgroup").flags(&["--allow-origin", "*"]).refusal("127.0.0.1:0");
    assert!(code == 2 && errors.contains("no path or wildcard"), "{errors}");
}

#[test]
fn the_liveness_probe_passes_under_any_host_while_writes_are_refused() {
    let server = Server::with(&["--max-memory", "100kB"]);
    server.put_bytes("a", 60_000).is(201);
    server.put_bytes("b", 60_000).is(507);
    server.play("GET /healthz => 503\nGET /livez | Host: pod.test => 200 | ~ok | no Vary");
}
