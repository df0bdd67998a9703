use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::harness::{Launch, Request, Server};

const ANY_PORT: &str = "127.0.0.1:0";

#[test]
fn wrong_usage_exits_with_2_and_creates_nothing() {
    for program in ["kvgroup", "kvd"] {
        for flags in [
            ["--batch", "0"],
            ["--queue", "0"],
            ["--max-value", "0"],
            ["--max-value", "1TB"],
            ["--max-memory", "lots"],
            ["--max-connections", "0"],
            ["--idle-timeout", "0"],
            ["--tls-cert", "alone"],
            ["--allow-anonymous", "--tokens=tokens"],
        ] {
            let launch = Launch::new(program).flags(&flags);
            let (code, message) = launch.refusal(ANY_PORT);
            assert!(code == 2 && message.contains(flags[0]), "{flags:?}: {message}");
            assert!(!launch.path("data").exists());
        }
    }
}

#[test]
fn without_tokens_it_stays_on_loopback() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        let (code, message) = Launch::new("kvgroup").refusal(address);
        assert!(code == 2 && message.contains("--allow-anonymous"), "{message}");
    }
}

fn variables_in(help: &str) -> Vec<&str> {
    help.split("[env: ").skip(1).filter_map(|rest| rest.split(['=', ']']).next()).collect()
}

#[test]
fn every_flag_has_help_and_a_variable() {
    let launch = Launch::new("kvgroup");
    let mut command = launch.command(ANY_PORT);
    let help = command.env("KV_ARCHIVE", "s3://ada:hunter2@bucket").arg("--help").output().unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    assert!(!help.contains("hunter2"), "{help}");
    let flags: Vec<_> = help.split("\n      --").skip(1).collect();
    assert!(flags.len() > 15, "{help}");
    for flag in flags {
        let name = flag.split_whitespace().next().unwrap().to_uppercase().replace('-', "_");
        assert_eq!(variables_in(flag), [format!("KV_{name}")], "{flag}");
        assert!(flag.lines().nth(1).unwrap().trim().starts_with(char::is_uppercase), "{flag}");
    }
}

#[test]
fn a_variable_sets_a_flag_that_is_not_given() {
    let launch = Launch::new("kvgroup").flags(&["--queue", "5"]);
    let mut command = launch.command(ANY_PORT);
    command.envs([("KV_DATA", "a/b"), ("KV_QUEUE", "6"), ("KV_MAX_MEMORY", "1GB")]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let listening = BufReader::new(child.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
    let address = listening.trim_start_matches("listening on ");
    let status = Request::new(address, "GET /v1/status").try_send();
    child.kill().unwrap();
    child.wait().unwrap();

    let limits = &status.unwrap().json()["limits"];
    assert_eq!([&limits["queue"], &limits["max_memory_bytes"]], [5, 1_000_000_000]);
    assert!(launch.path("a/b").is_dir());
}

#[test]
fn a_directory_and_a_port_have_one_server() {
    let server = Server::start();
    let (code, message) = server.launch.refusal(ANY_PORT);
    assert!(code == 1 && message.contains("in use by another process"), "{message}");
    let (code, message) = Launch::new("kvgroup").refusal(&server.address);
    assert!(code == 1 && message.contains("--listen"), "{message}");
    server.play("PUT /v1/keys/a => 201");
}

#[test]
fn damage_is_refused_by_name_and_nothing_is_changed() {
    for kind in ["log-", "snapshot-"] {
        let mut server = Server::start();
        server.play("PUT /v1/keys/a => 201\nPUT /v1/keys/b | =MARK => 201\nPUT /v1/keys/c => 201");
        if kind == "snapshot-" {
            server.play("POST /v1/compact => 200");
        }
        assert!(server.stop().success());
        let marked = server.files().into_iter().find_map(|(name, bytes)| {
            Some((bytes.windows(4).position(|it| it == b"MARK")?, name, bytes))
        });
        let (offset, name, mut bytes) = marked.unwrap();
        bytes[offset] ^= 1;
        fs::write(server.data().join(&name), bytes).unwrap();
        let damaged = server.files();

        let (code, message) = server.launch.refusal(ANY_PORT);
        assert_eq!(code, 1);
        for words in [kind, &name, "at offset", "kvctl repair --data"] {
            assert!(message.contains(words), "{message}");
        }
        assert!(server.files() == damaged);
    }
}

#[test]
fn a_torn_tail_is_cut_and_reported() {
    let mut server = Server::start();
    server.play("PUT /v1/keys/a => 201");
    server.kill();
    let mut files = server.files().into_iter();
    let (name, mut bytes) = files.find(|(name, _)| name.starts_with("log-")).unwrap();
    bytes[2000..2100].fill(0xAB);
    fs::write(server.data().join(name), bytes).unwrap();

    server.restart();
    assert!(server.recovered.starts_with("recovered 1 keys from 1 records, cut "));
    assert!(!server.recovered.contains("cut 0 bytes"));
    server.play("PUT /v1/keys/b => 201");
    server.restart();
    server.play("GET /v1/keys/a => 200\nGET /v1/keys/b => 200");
}

#[test]
fn an_empty_variable_is_unset() {
    for program in ["kvgroup", "kvd"] {
        let mut launch = Launch::new(program);
        let help = launch.command(ANY_PORT).arg("--help").output().unwrap().stdout;
        let help = String::from_utf8(help).unwrap();
        launch.variables =
            variables_in(&help).into_iter().map(|name| (name.to_owned(), String::new())).collect();
        assert!(launch.variables.len() > 15);
        let server = launch.start();
        server.play("PUT /v1/keys/a => 201");
        assert!(server.data().is_dir());
    }
}
