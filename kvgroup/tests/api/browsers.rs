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
