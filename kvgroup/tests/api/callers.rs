//! Who is calling: the counts by token, the log of refusals, and the access log.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Launch, Request, Server, eventually};
use crate::transcript::is_like;

const TOKENS: &str = "a\"da: secret-1 write a/\nsecret-2 admin";

fn lines_with(server: &Server, member: &str) -> Vec<Value> {
    let log = server.log();
    let lines = log.lines().filter_map(|line| line.parse::<Value>().ok());
    lines.filter(|line| line.get(member).is_some()).collect()
}

#[test]
fn requests_are_counted_by_name_and_each_refused_caller_is_logged_once() {
    let mut server = Launch::new("kvgroup").tokens(TOKENS).start();
    for _ in 0..2 {
        server.play(
            "
            PUT /v1/keys/a/1?ttl=1h | Authorization: Bearer secret-1 => 201
            DELETE /v1/keys/a/1     | Authorization: Bearer secret-1 => 204
            GET /v1/keys/a/1        | Authorization: Bearer secret-1 => 404
            PUT /v1/keys/b          | Authorization: Bearer secret-1 => 403
            GET /v1/keys            | Authorization: Bearer secret-2 => 200
            GET /v1/keys            | Authorization: Bearer secret-3 => 401
            GET /v1/keys => 401
            POST /v3/kv/range | ={} => 400
            GET /healthz => 200
            ",
        );
    }
    let metrics = server.ask("GET /metrics | Authorization: Bearer secret-2").send().text();
    let counts = metrics.lines().filter_map(|line| line.strip_prefix("kv_token_requests_total"));
    let mut counts = Vec::from_iter(counts.filter(|line| !line.ends_with(" 0")));
    counts.sort();
    assert_eq!(
        counts,
        [
            r##"{name="#unknown",result="denied"} 6"##,
            r##"{name="#unnamed",result="ok"} 2"##,
            r#"{name="a\"da",result="denied"} 2"#,
            r#"{name="a\"da",result="failed"} 2"#,
            r#"{name="a\"da",result="ok"} 4"#,
        ]
    );
    server.stop();
    let refusal = |name| {
        json!({"timestamp": "*", "level": "WARN", "message": "token refused", "address": "*",
            "name": name})
    };
    let logged = Value::from(lines_with(&server, "name"));
    assert!(is_like(&logged, &json!([refusal("a\"da"), refusal("#unknown")])), "{logged}");
    assert!(!server.log().contains("secret"));
}

#[test]
fn the_access_log_has_every_request_and_no_secret() {
    let mut server = Launch::new("kvgroup").tokens(TOKENS).flags(&["--access-log"]).start();
    server.play(
        "
        PUT /v1/keys/a/%22 | Authorization: Bearer secret-1 | =secret => 201
        GET /v1/keys/a%2F%22 | Authorization: Bearer secret-1 => 200
        GET /livez?token=secret-1 => 400
        ",
    );
    let waiting = server.ask("GET /v1/keys/b?wait=10m | Authorization: Bearer secret-2").begin();
    let metrics = server.ask("GET /metrics | Authorization: Bearer secret-2");
    eventually("it waits", || metrics.send().text().contains("kv_watchers 1"));
    drop(waiting);
    eventually("the client that left is logged", || server.log().contains(r#""status":499"#));
    server.play("GET /last => 404");
    server.stop();

    let mut lines = lines_with(&server, "path");
    lines.retain(|line| line["path"] != "/metrics");
    let line = |name: Option<&str>, method, path, status, request_bytes, bytes: Value| {
        json!({"timestamp": "*", "address": "*", "name": name, "method": method, "path": path,
            "status": status, "request_bytes": request_bytes, "bytes": bytes, "duration_ms": "*"})
    };
    let expected = json!([
        line(Some("a\"da"), "PUT", "/v1/keys/a/%22", 201, 6, json!("*")),
        line(Some("a\"da"), "GET", "/v1/keys/a/%22", 200, 0, json!(6)),
        line(None, "GET", "/livez", 400, 0, json!("*")),
        line(Some("#unnamed"), "GET", "/v1/keys/b", 499, 0, Value::Null),
        line(None, "GET", "/last", 404, 0, json!("*")),
    ]);
    let lines = Value::from(lines);
    assert!(is_like(&lines, &expected), "{lines}");
    assert!(!server.log().contains("secret"));
}

#[test]
fn an_access_log_that_nobody_reads_drops_lines_and_delays_no_request() {
    let launch = Launch::new("kvgroup").flags(&["--access-log"]);
    let mut command = launch.command("127.0.0.1:0");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let listening = BufReader::new(child.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
    let address = listening.strip_prefix("listening on ").unwrap();
    let long = Request::new(address, &format!("GET /{:x<4000}", ""));
    let answered = (0..700).filter(|_| long.try_send().is_ok()).count();
    let metrics = Request::new(address, "GET /metrics").try_send();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(answered, 700);
    let metrics = metrics.unwrap().text();
    let dropped = metrics.lines().find_map(|it| it.strip_prefix("kv_access_log_dropped_total "));
    assert_ne!(dropped.unwrap(), "0");
}
