//! The load command against a server that misbehaves on cue.
#![cfg(test)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Output};
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;

/// Serves one connection at a time. `answer` gets the number and the head of each request on a
/// key; when it gives `None`, the server dies.
fn serve(mut answer: impl FnMut(u64, &str) -> Option<String> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let mut count = 0;
        loop {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            while let Some(head) = read_request(&mut stream).filter(|it| it.contains("/v1/keys/")) {
                count += 1;
                let Some(text) = answer(count, &head) else { return drop(listener) };
                stream.get_mut().write_all(text.as_bytes()).unwrap();
            }
        }
    });
    address
}

fn read_request(stream: &mut impl BufRead) -> Option<String> {
    let lines: Vec<_> =
        stream.lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let length = lines.iter().find_map(|line| line.strip_prefix("Content-Length: "));
    Read::read_exact(stream, &mut vec![0; length.unwrap_or("0").parse().ok()?]).ok()?;
    Some(lines.join("\n"))
}

fn at_version(version: u64) -> String {
    format!("HTTP/1.1 200 OK\r\nETag: \"{version}\"\r\nContent-Length: 0\r\n\r\n")
}

fn kvbench(server: &str, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kvbench"));
    command.env_clear().args(["--server", server, "--clients", "1"]).args(flags.split(' '));
    command
}

fn stdout(output: &Output, code: i32) -> &str {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    str::from_utf8(&output.stdout).unwrap()
}

#[test]
fn when_the_server_dies_it_stops_and_has_listed_every_acknowledged_write() {
    let server = serve(|count, _| (count <= 2).then(|| at_version(count + 40)));
    let acked = tempfile::NamedTempFile::new().unwrap();
    let output = kvbench(&server, "--duration 1h --acked").arg(acked.path()).output().unwrap();
    let text = stdout(&output, 3);
    assert!(text.starts_with("1 clients: 2 writes acknowledged in "), "{text}");
    assert!(text.contains("failed, no answer: "), "{text}");
    assert_eq!(fs::read_to_string(&acked).unwrap(), "key-000-000000\t41\nkey-000-000001\t42\n");
}

#[test]
fn an_earlier_list_stays_until_a_write_is_acknowledged() {
    let (acked, earlier) = (tempfile::NamedTempFile::new().unwrap(), "key\t1\n".repeat(20));
    fs::write(&acked, &earlier).unwrap();
    let run = |server: String| {
        let mut command = kvbench(&server, "--clients 1 --writes 1 --acked");
        command.arg(acked.path()).output().unwrap();
        fs::read_to_string(&acked).unwrap()
    };
    let dying = serve(|_, _| None);
    assert_eq!(run(dying), earlier);
    let both_runs = "key-000-000000\t1\nkey-000-000000\t2\n";
    assert_eq!(run(serve(|count, _| Some(at_version(count)))), both_runs);
}

#[test]
fn refusals_are_counted_and_their_words_cannot_steer_the_terminal() {
    let body = r#"{"type":"/problems/overloaded","title":"","status":503,"detail":"a\u001b[2J"}"#;
    let refusal = format!("HTTP/1.1 503 No\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let server = serve(move |n, _| Some(if n % 3 == 0 { refusal.clone() } else { at_version(n) }));
    let output = kvbench(&server, "--writes 9").output().unwrap();
    let text = stdout(&output, 1);
    assert!(text.starts_with("1 clients: 6 writes acknowledged in "), "{text}");
    assert!(text.ends_with("3 failed, status 503: a\u{fffd}[2J\n"), "{text}");
}

#[test]
fn a_read_that_misses_its_own_write_is_a_failure() {
    let server = serve(|_, head| Some(at_version(if head.starts_with("PUT") { 5 } else { 4 })));
    let output = kvbench(&server, "--workload write-read --writes 2").output().unwrap();
    assert!(stdout(&output, 1).contains("2 failed, wrong answer"));
}

#[test]
fn an_open_loop_charges_a_stall_to_every_write_that_was_due_in_it() {
    let server = serve(|count, _| {
        if count == 1 {
            thread::sleep(Duration::from_millis(150));
        }
        Some(at_version(count))
    });
    // All ten are due in the first 10 ms. A closed loop would time nine of them as quick.
    let output = kvbench(&server, "--rate 1000 --writes 10 --json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["latency_ms"]["p50"].as_f64().unwrap() > 130.0, "{report}");
}

#[test]
fn flags_that_cannot_work_are_refused_by_name() {
    let server = serve(|_, _| None);
    for (flags, complaint) in [
        ("--clients 0", "--clients"),
        ("--rate 0", "--rate"),
        ("--duration 0s", "more than zero"),
        ("--value-size 1TB", "at most"),
        ("--writes 5 --duration 1s", "cannot be used with"),
        ("--acked /dev/null --value-size 9", "cannot be used with"),
        ("--acked /dev/null --workload get", "writes none"),
        ("--ca-cert /dev/null", "no readable certificate"),
        ("--token a\r\nIf-Match:1", "the token holds"),
    ] {
        let output = kvbench(&server, flags).output().unwrap();
        assert_eq!(stdout(&output, 2), "", "{flags}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(complaint), "{output:?}");
    }
}
