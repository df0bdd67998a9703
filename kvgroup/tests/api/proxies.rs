//! `Expect-Name`, against the paths that a normalising proxy would pass on.

use crate::transcript::transcript;

#[test]
fn a_rewritten_path_reads_and_changes_nothing() {
    transcript(
        r#"
        PUT /v1/keys/app/x | =kept                       => 201
        DELETE /v1/keys/app/x | Expect-Name: %2Fapp%2Fx  => 400 invalid-key | ~rewrote the path
            | ~run-behind-a-proxy.md | ~meant \"/app/x\" | ~names \"app/x\"
        PUT /v1/keys/app/x | Expect-Name: app//x | =lost => 400 invalid-key
        GET /v1/keys/app/x | Expect-Name: /app/x         => 400 invalid-key
        HEAD /v1/keys/app/x | Expect-Name: /app/x        => 400
        GET /v1/keys/ | Expect-Name: %2F                 => 400 invalid-key | ~rewrote the path
        PUT /v1/logs/a/b/entries/0 | Expect-Name: a%2Fb  => 400 invalid-key | ~no key or log
        GET /v1/logs/a/entries/head | Expect-Name: a%2Fentries => 400 invalid-key
        GET /v1/keys | Expect-Name: %2F                  => 400 invalid-key
        GET /healthz                                     => 200 | ~"last_sequence":1
        "#,
    );
}

#[test]
fn the_names_are_compared_once_decoded() {
    transcript(
        "
        PUT /v1/keys//a%20b/%C3%A9%25 | Expect-Name: %2Fa%20b%2f%c3%a9%25 => 201
        PUT /v1/logs/a%2Fb/entries/0 | Expect-Name: a/b    => 201
        GET /v1/logs/a%2Fb/head | Expect-Name: a%2Fb       => 200
        GET /v1/keys/a | Expect-Name: 100%                 => 400 invalid-header
        GET /v1/keys/a | Expect-Name: a | Expect-Name: a   => 400 invalid-header
        ",
    );
}
