use crate::harness::Server;
use crate::transcript::transcript;

#[test]
fn if_match_compares_strongly() {
    transcript(
        r#"
        PUT /v1/keys/a | If-Match: *        => 412 condition-failed | {"current_version":null} | no ETag
        PUT /v1/keys/a | If-Match: "0"      => 412 condition-failed
        DELETE /v1/keys/a | If-Match: "1"   => 404 key-not-found
        GET /v1/keys/a | If-Match: "1"      => 404 key-not-found
        PUT /v1/keys/a                      => 201
        PUT /v1/keys/a | If-Match: W/"1"    => 412 condition-failed | {"current_version":1} | ETag: "1"
        PUT /v1/keys/a | If-Match: "01"     => 412 condition-failed
        PUT /v1/keys/a | If-Match: "other"  => 412 condition-failed
        PUT /v1/keys/a | If-Match: "6", "1" => 204 | ETag: "2"
        PUT /v1/keys/a | If-Match: "6" | If-Match: "2" => 204
        PUT /v1/keys/a | If-Match: 3        => 204
        PUT /v1/keys/a | If-Match: *        => 204 | ETag: "5"
        GET /v1/keys/a | If-Match: "4"      => 412 condition-failed | ETag: "5"
        DELETE /v1/keys/a | If-Match: "4"   => 412 condition-failed | ETag: "5"
        DELETE /v1/keys/a | If-Match: "5"   => 204
        "#,
    );
}

#[test]
fn if_none_match_compares_weakly_and_comes_second() {
    transcript(
        r#"
        PUT /v1/keys/a | If-None-Match: * | =one   => 201
        PUT /v1/keys/a | If-None-Match: *          => 412 condition-failed | ETag: "1"
        PUT /v1/keys/a | If-None-Match: W/"1"      => 412 condition-failed
        DELETE /v1/keys/a | If-None-Match: 1       => 412 condition-failed
        DELETE /v1/keys/b | If-None-Match: *       => 404 key-not-found
        GET /v1/keys/a | If-None-Match: "9", W/"1"
            => 304 | ETag: "1" | Cache-Control: no-cache | no Content-Length
        HEAD /v1/keys/a | If-None-Match: *         => 304 | Content-Length: 3
        GET /v1/keys/a | If-None-Match: "9"        => 200 | =one
        GET /v1/keys/a | If-Match: "9" | If-None-Match: "1" => 412 condition-failed
        GET /v1/keys/a | If-Match: "1" | If-None-Match: "1" => 304
        PUT /v1/keys/a | If-Match: "1" | If-None-Match: "1" => 412 condition-failed
        PUT /v1/keys/a | If-Match: "1" | If-None-Match: "9" => 204
        PUT /v1/keys/b | If-None-Match: "9"        => 201
        "#,
    );
}

#[test]
fn nothing_that_limits_a_write_is_dropped() {
    let server = Server::start();
    for header in ["If-Match", "If-None-Match"] {
        for value in ["", "\"1", "one", "\"1\" \"2\"", "*, \"1\"", "\"1\", two", "-1"] {
            for method in ["PUT", "DELETE", "GET"] {
                let exchange = format!("{method} /v1/keys/a | {header}: {value}");
                server.play(&format!("{exchange} => 400 invalid-header"));
            }
        }
    }
    let others = [
        "POST /v1/txn | {}",
        "PUT /v1/logs/l/entries/0",
        "DELETE /v1/logs/l/entries?below=0",
        "POST /v1/compact",
    ];
    for write in others {
        server.play(&format!("{write} | If-Match: \"1\" => 400 invalid-header"));
        server.play(&format!("{write} | If-None-Match: * => 400 invalid-header"));
    }
    for write in others.into_iter().chain(["PUT /v1/keys/a", "DELETE /v1/keys/a"]) {
        for header in
            ["Content-Range: bytes 0-1/9", "If-Unmodified-Since: Sun, 06 Nov 1994 08:49:37 GMT"]
        {
            server.play(&format!("{write} | {header} => 400 invalid-header"));
        }
    }
    assert_eq!(server.version(), 0);
}
