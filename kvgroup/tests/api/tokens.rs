use std::fs;

use crate::events::Events;
use crate::harness::{Launch, Server, Signal, eventually};

const GRANTS: &str = "
    # Each token is also a secret that must not reach the log.
    secret-admin  admin
    secret-reader read
    secret-writer write
    secret-app    write app/
    secret-app    read  shared/
    secret-other  write other/
    secret-scrape metrics
";

fn start() -> Server {
    Launch::new("kvgroup").tokens(GRANTS).start()
}

/// Plays `script` with the token `secret-{who}`.
#[track_caller]
pub fn play_as(server: &Server, who: &str, script: &str) {
    server.play(&script.replace(" => ", &format!(" | Authorization: Bearer secret-{who} => ")));
}

pub fn reload(server: &Server, grants: &str, logged: &str) {
    fs::write(server.launch.path("tokens"), grants).unwrap();
    server.signal(Signal::HUP);
    eventually(logged, || server.log().contains(logged));
}

#[test]
fn every_route_has_an_access_rule() {
    let server = start();
    let document = server.request("GET /openapi.json").send().is(200).json();
    let (mut open, mut for_admins) = (Vec::new(), Vec::new());
    for (path, operations) in document["paths"].as_object().unwrap() {
        let target = path.replace("{key}", "k/").replace("{name}", "l");
        let target = target.replace("{seqno}", "0").replace("{id}", "0");
        for method in ["GET", "HEAD", "PUT", "POST", "DELETE", "PATCH", "OPTIONS"] {
            let request = server.request(&format!("{method} {target}"));
            let request = request.body(r#"{"ops":[{"op":"delete","key":"k"}]}"#);
            let status_as = |who: &str| {
                let request = request.clone().header(format!("Authorization: Bearer secret-{who}"));
                request.begin().head().unwrap().status
            };
            let operation = &operations[method.replace("HEAD", "GET").to_lowercase()];
            if operation.is_null() {
                assert_eq!(status_as("admin"), 405, "{method} {path} is not documented");
            } else if operation["security"].is_null() {
                request.send().is(200);
                open.push(path.as_str());
            } else {
                assert_eq!(request.begin().head().unwrap().status, 401, "{method} {path}");
                assert_eq!(status_as("wrong"), 401, "{method} {path}");
                if path == "/v1/whoami" {
                    assert_eq!(["app", "reader", "scrape"].map(status_as), [200; 3]);
                    continue;
                }
                let is_for_any_writer = path.starts_with("/v1/leases");
                assert_eq!(status_as("app") != 403, is_for_any_writer, "{method} {path}");
                assert!(matches!(method, "GET" | "HEAD") || status_as("reader") == 403, "{path}");
                assert!(![401, 403].contains(&status_as("admin")), "{method} {path}");
                let is_for_monitors = ["/metrics", "/v1/status"].contains(&path.as_str());
                assert_eq!(status_as("scrape"), if is_for_monitors { 200 } else { 403 }, "{path}");
                for_admins.extend((status_as("writer") == 403).then_some(path.as_str()));
            }
        }
    }
    open.dedup();
    for_admins.dedup();
    assert_eq!(open, ["/healthz", "/livez", "/openapi.json", "/readyz"]);
    assert_eq!(for_admins, ["/metrics", "/v1/backup", "/v1/compact", "/v1/status"]);
}

#[test]
fn a_caller_is_told_its_own_name_and_grants() {
    let grants = "ada: secret-ada write b/\nada: secret-ada read a/\nsecret-scrape metrics";
    let server = Launch::new("kvgroup").tokens(grants).start();
    let whoami = |server: &Server, token: &str| {
        let client = kvctl::Client::builder(server.url()).token(token).build().unwrap();
        serde_json::json!(client.whoami().unwrap())
    };
    let grant = |level, prefix| serde_json::json!({"level": level, "prefix": prefix});
    assert_eq!(
        whoami(&server, "secret-ada"),
        serde_json::json!({"name": "ada", "grants": [grant("read", "a/"), grant("write", "b/")]})
    );
    assert_eq!(
        whoami(&server, "secret-scrape"),
        serde_json::json!({"grants": [grant("metrics", "")]})
    );
    assert_eq!(
        whoami(&Server::start(), "any"),
        serde_json::json!({"grants": [grant("admin", "")]})
    );
}

#[test]
fn a_metrics_token_cannot_even_run_an_empty_transaction() {
    play_as(&start(), "scrape", "POST /v1/txn | {} => 403 forbidden");
}

#[test]
fn a_server_without_tokens_does_not_claim_to_need_one() {
    let document = Server::start().request("GET /openapi.json").send().is(200).text();
    assert!(!document.contains(r#""security":"#));
}

#[test]
fn a_token_is_a_bearer_or_the_password_of_basic() {
    start().play(
        r#"
        GET /v1/keys => 401 unauthorized
            | WWW-Authenticate: Bearer realm="kv" | WWW-Authenticate: Basic realm="kv"
        GET /v1/keys/%00                                               => 401 unauthorized
        GET /v1/keys | Authorization: bearer secret-reader             => 200
        GET /v1/keys | Authorization: Bearer secret-reade              => 401 unauthorized
        GET /v1/keys | Authorization: secret-reader                    => 401 unauthorized
        GET /v1/keys | Authorization: Basic bWU6c2VjcmV0LXJlYWRlcg==   => 200
        GET /v1/keys | Authorization: Basic c2VjcmV0LXJlYWRlcjo=       => 401 unauthorized
        "#,
    );
}

#[test]
fn a_prefix_bounds_every_route() {
    let script = r#"
        PUT /v1/keys/app/a                          => 201
        PUT /v1/keys/app%2Fa                        => 204
        PUT /v1/keys/app                            => 403 forbidden
        PUT /v1/keys/shared/a                       => 403 forbidden
        DELETE /v1/keys/shared/a                    => 403 forbidden
        GET /v1/keys/shared/a                       => 404 key-not-found
        GET /v1/keys/other/a                        => 403 forbidden
        GET /v1/keys?prefix=app/&after=a            => 200
        GET /v1/keys?prefix=app                     => 403 forbidden
        GET /v1/keys?after=app/                     => 403 forbidden
        HEAD /v1/watch?prefix=shared/x              => 200
        HEAD /v1/watch?key=app/a                    => 200
        GET /v1/watch?key=other/a                   => 403 forbidden
        GET /v1/watch?key=app/a&prefix=             => 400 invalid-request
        GET /v1/logs?prefix=app/                    => 200
        GET /v1/logs?prefix=a                       => 403 forbidden
        PUT /v1/logs/app%2Fl/entries/0              => 201
        PUT /v1/logs/shared%2Fl/entries/0           => 403 forbidden
        GET /v1/logs/shared%2Fl/entries             => 200
        GET /v1/logs/app/head                       => 403 forbidden
        DELETE /v1/logs/shared%2Fl/entries?below=0  => 403 forbidden
        POST /v1/txn | {"checks":[{"key":"shared/a","exists":false}], "ops":[
            {"op":"get","key":"shared/a"}, {"op":"delete_prefix","prefix":"app/"}]} => 200
        POST /v1/txn | {"checks":[{"key":"other/a","exists":false}]}         => 403 forbidden
        POST /v1/txn | {"ops":[{"op":"get","key":"other/a"}]}                => 403 forbidden
        POST /v1/txn | {"ops":[{"op":"put","key":"shared/a","value":""}]}    => 403 forbidden
        POST /v1/txn | {"ops":[{"op":"add","key":"shared/a","by":1}]}        => 403 forbidden
        POST /v1/txn | {"ops":[{"op":"touch","key":"shared/a","ttl":1}]}     => 403 forbidden
        POST /v1/txn | {"ops":[{"op":"delete_prefix","prefix":"app"}]}       => 403 forbidden
        POST /v1/txn | {"ops":[{"op":"append","log":"l","seqno":0,"value":""}]} => 403 forbidden
    "#;
    play_as(&start(), "app", script);
}

#[test]
fn sighup_ends_what_a_revoked_token_has_open() {
    let mut server = start();
    let open = |who: &str, target: &str| {
        server.ask(&format!("GET /v1/{target} | Authorization: Bearer secret-{who}"))
    };
    let mut revoked = Events::open(open("other", "watch?prefix=other/"));
    let mut narrowed = Events::open(open("app", "watch?prefix=shared/"));
    let mut kept = Events::open(open("app", "watch?prefix=app/"));
    let mut key_wait = open("other", "keys/other/a?wait=10m").begin();
    let mut log_wait = open("app", "logs/shared%2Fl/entries?wait=10m").begin();
    let upload = "PUT /v1/keys/app/late | Authorization: Bearer secret-app";
    let mut upload =
        server.ask(&format!("{upload} | Content-Length: 1 | Expect: 100-continue")).begin();
    upload.head().unwrap().is(100);
    let metrics = server.ask("GET /metrics | Authorization: Bearer secret-admin");
    eventually("all five wait", || metrics.send().text().contains("\nkv_watchers 5\n"));

    reload(&server, "secret-new write\nadmin secret-swapped", "line 2");
    play_as(&server, "new", "GET /v1/keys => 401 unauthorized");
    play_as(&server, "reader", "GET /v1/keys => 200");

    reload(&server, "secret-new write\nsecret-app read app/", "tokens reloaded");
    play_as(&server, "reader", "GET /v1/keys => 401 unauthorized");
    play_as(&server, "new", "PUT /v1/keys/app/a => 201");
    revoked.expect(r#"progress {"version":0}"#).expect_end();
    narrowed.expect(r#"progress {"version":0}"#).expect_end();
    kept.expect("progress {\"version\":0}\nchange {\"version\":1,\"changes\":\"*\"}");
    key_wait.answer().unwrap().meets("401 unauthorized");
    log_wait.answer().unwrap().meets("403 forbidden");
    upload.write("x").unwrap();
    upload.answer().unwrap().meets("403 forbidden");

    assert!(server.stop().success());
    assert!(!server.log().contains("secret-"));
}

#[test]
fn a_token_reaches_neither_the_disk_nor_an_error() {
    let server = start();
    play_as(&server, "app", "PUT /v1/keys/app/a | Idempotency-Key: k => 201");
    assert!(!server.files().values().any(|file| file.windows(7).any(|it| it == b"secret-")));
    for (grants, words) in [("# ours\nadmin secret-swapped", "line 2"), ("# none", "no grant")] {
        let (code, message) = Launch::new("kvgroup").tokens(grants).refusal("127.0.0.1:0");
        assert!(code == 1 && message.contains(words) && !message.contains("secret-"), "{message}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "\u{feff}secret-app write é/ \r\n\r\n";
    for file in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        let server = Launch::new("kvgroup").tokens(file).start();
        play_as(&server, "app", "PUT /v1/keys/é/a => 201\nPUT /v1/keys/a => 403 forbidden");
    }
}
