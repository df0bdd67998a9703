//! Each route, with each of its methods and query parameters.

use crate::harness::Launch;

/// A status, the request that gets it when these are sent in order, and any body.
const REQUESTS: &str = r#"
    201 PUT /v1/keys/a/b?ttl=1h v
    200 GET /v1/keys/a/b?at=1
    200 GET /v1/keys/a/b?wait=1s
    200 GET /v1/keys?prefix=a&after=a&limit=1&values=true&delimiter=/&at=1
    200 GET /v1/watch?prefix=a&after=0
    200 GET /v1/watch?key=a/b
    204 DELETE /v1/keys/a/b
    200 POST /v1/txn {"checks":[],"ops":[{"op":"get","key":"a"}]}
    201 PUT /v1/logs/l/entries/0 v
    201 PUT /v1/logs/l/entries/1 v
    200 GET /v1/logs/l/head
    200 GET /v1/logs/l/entries?from=0&limit=1&at=3
    200 GET /v1/logs/l/entries?wait=1s
    200 DELETE /v1/logs/l/entries?below=1
    200 GET /v1/logs?prefix=l&after=a&limit=1
    200 GET /healthz
    200 GET /v1/status
    200 GET /metrics
    200 GET /openapi.json
    200 POST /v1/compact
    200 GET /v1/backup"#;

#[test]
fn both_servers_answer_every_route() {
    for program in ["kvgroup", "kvd"] {
        let server = Launch::new(program).start();
        for line in REQUESTS.trim().lines() {
            let words: Vec<_> = line.split_whitespace().collect();
            let methods = if words[1] == "GET" { &["HEAD", "GET"] } else { &words[1..2] };
            for method in methods {
                let request = server.request(&format!("{method} {}", words[2]));
                let answer = request.body(words[3..].concat()).begin().head().unwrap();
                assert_eq!(answer.status.to_string(), words[0], "{program}, {method}: {line}");
            }
        }
    }
}
