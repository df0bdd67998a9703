use crate::harness::Server;
use crate::transcript::{both_servers, transcript};

#[test]
fn a_key_is_created_replaced_read_and_deleted() {
    transcript(
        r#"
        GET /v1/keys/a                                    => 404 key-not-found
        PUT /v1/keys/a | =one                             => 201 | ETag: "1"
        PUT /v1/keys/a | Content-Type: text/html | =<two> => 204 | ETag: "2" | no Content-Length
        GET /v1/keys/a => 200 | =<two> | ETag: "2" | Content-Type: application/octet-stream
            | X-Content-Type-Options: nosniff | Cache-Control: no-cache | no Expires-At
        HEAD /v1/keys/a                                   => 200 | ETag: "2" | Content-Length: 5
        DELETE /v1/keys/a                                 => 204 | no ETag | no Content-Length
        DELETE /v1/keys/a                                 => 404 key-not-found
        HEAD /v1/keys/a                                   => 404
        "#,
    );
}

#[test]
fn a_value_comes_back_byte_for_byte_after_a_crash() {
    let every_byte: Vec<u8> = (0..=255).collect();
    for mut server in both_servers(&[]) {
        server.request("PUT /v1/keys/bytes").body(&every_byte).send().is(201);
        server.play(
            "PUT /v1/keys/form | Content-Type: application/x-www-form-urlencoded | =a+b% => 201
             PUT /v1/keys/empty => 201",
        );
        server.restart();
        server.play("GET /v1/keys/form => 200 | =a+b%\nGET /v1/keys/empty => 200 | =");
        assert_eq!(server.request("GET /v1/keys/bytes").send().body, every_byte);
    }
}

#[test]
fn a_key_is_decoded_once_and_slashes_are_ordinary() {
    transcript(
        r#"
        PUT /v1/keys/a/b         => 201
        PUT /v1/keys/a%2Fb       => 204
        PUT /v1/keys//a          => 201
        PUT /v1/keys/a/          => 201
        PUT /v1/keys/a//b        => 201
        PUT /v1/keys//           => 201
        PUT /v1/keys/a+b         => 201
        PUT /v1/keys/a%20b       => 201
        PUT /v1/keys/foo%25foo   => 201
        PUT /v1/keys/%2541       => 201
        PUT /v1/keys/...         => 201
        PUT /v1/keys/%C3%A9      => 201
        PUT /v1/keys/é           => 204
        PUT /v1/keys/e%CC%81     => 201
        GET /v1/keys?prefix=foo  => 200 | ~"key":"foo%foo"
        GET /v1/keys?prefix=%25  => 200 | ~"key":"%41"
        GET /v1/keys?prefix=a+   => 200 | ~"key":"a b"
        GET /v1/keys?prefix=a%2B => 200 | ~"key":"a+b"
        "#,
    );
}

#[test]
fn a_bad_name_is_refused_on_every_route_that_takes_one() {
    let server = Server::start();
    let too_long = "%C3%A9".repeat(512) + "x";
    for name in ["%00", "a%0Ab", "%7F", "%C2%85", ".", "..", "a%2F..%2Fb", "%2e%2E", &too_long] {
        server.play(&format!(
            "PUT /v1/keys/{name}                    => 400 invalid-key
             GET /v1/keys/{name}                    => 400 invalid-key
             DELETE /v1/keys/{name}                 => 400 invalid-key
             GET /v1/watch?key={name}               => 400 invalid-key
             PUT /v1/logs/{name}/entries/0          => 400 invalid-key
             GET /v1/logs/{name}/head               => 400 invalid-key
             GET /v1/logs/{name}/entries            => 400 invalid-key
             DELETE /v1/logs/{name}/entries?below=0 => 400 invalid-key"
        ));
    }
    server.play(
        r#"
        PUT /v1/keys/a/../b      => 400 invalid-key
        PUT /v1/keys/a/.         => 400 invalid-key
        PUT /v1/keys/            => 400 invalid-key
        PUT /v1/logs//entries/0  => 400 invalid-key
        PUT /v1/keys/%FF         => 400 invalid-key | ~UTF-8
        PUT /v1/keys/100%        => 400 invalid-key | ~%25
        GET /v1/keys?prefix=%00  => 400 invalid-key
        GET /v1/keys?prefix=%FF  => 400 invalid-request
        POST /v1/txn | {"ops":[{"op":"get","key":"a/../b"}]}    => 400 invalid-key | ~ops[0].key
        POST /v1/txn | {"checks":[{"key":"\n","exists":true}]}  => 400 invalid-key | ~checks[0].key
        POST /v1/txn | {"ops":[{"op":"append","log":"","seqno":0,"value":""}]}
            => 400 invalid-key | ~ops[0].log
        "#,
    );
    server.play(&format!(r#"PUT /v1/keys/{} => 201 | ETag: "1""#, "%C3%A9".repeat(512)));
}

#[test]
fn one_range_of_bytes_is_served() {
    transcript(
        r#"
        PUT /v1/keys/a | =0123456789        => 201
        GET /v1/keys/a | Range: bytes=2-4   => 206 | =234 | Content-Range: bytes 2-4/10 | ETag: "1"
        GET /v1/keys/a | Range: bytes=7-    => 206 | =789
        GET /v1/keys/a | Range: bytes=-2    => 206 | =89
        GET /v1/keys/a | Range: bytes=-20   => 206 | Content-Range: bytes 0-9/10
        GET /v1/keys/a | Range: bytes=8-99999999999999999999999 => 206 | =89
        GET /v1/keys/a | Range: bytes=10-   => 416 range-not-satisfiable | Content-Range: bytes */10
        GET /v1/keys/a | Range: bytes=-0    => 416 range-not-satisfiable
        GET /v1/keys/a | Range: bytes=4-2       => 200 | =0123456789
        GET /v1/keys/a | Range: bytes=0-1,4-5   => 200 | =0123456789
        GET /v1/keys/a | Range: lines=1-2       => 200 | Accept-Ranges: bytes
        HEAD /v1/keys/a | Range: bytes=0-1      => 200 | Content-Length: 10
        GET /v1/keys/a | Range: bytes=0-1 | If-Range: "1"       => 206 | =01
        GET /v1/keys/a | Range: bytes=0-1 | If-Range: "2"       => 200 | =0123456789
        GET /v1/keys/a | Range: bytes=0-1 | If-Range: W/"1"     => 200
        GET /v1/keys/a | Range: bytes=99- | If-None-Match: "1"  => 304
        PUT /v1/keys/empty                  => 201
        GET /v1/keys/empty | Range: bytes=0- => 416 range-not-satisfiable | Content-Range: bytes */0
        "#,
    );
}
