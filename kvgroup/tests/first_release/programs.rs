//! The commands, flags and variables of the four programs.

use std::process::{Command, Output};

use crate::harness::binary;

const SERVER_FLAGS: &str = "--listen 127.0.0.1:0 --data d --tokens f --allow-anonymous \
    --allow-host a,b --allow-host c --tls-cert f --tls-key f --max-value 256MiB --batch 1 \
    --queue 1000000 --queue-memory 1GB --max-memory 1GiB --history-memory 1000000 \
    --idempotency-memory 1MiB --max-connections 1 --idle-timeout 5m --stall-timeout 500ms";

const CLIENT_FLAGS: &str = "--server http://127.0.0.1:1 --token t --ca-cert f --json";
const CLIENT_VARIABLES: [&str; 3] = ["KV_SERVER", "KV_TOKEN", "KV_CA_CERT"];

const KVCTL: &str = "\
    get k --at 1
    put k v --if-match 1 --ttl 30s
    put k --file f --create
    del k --if-match 1
    del --prefix p
    list p --after k --limit 1 --values --delimiter / --at 1
    list --prefix p
    txn f
    watch k --after 1
    watch --prefix p
    lock k --ttl 30s --wait -- true
    lock k --wait 5m -- true
    log append l v --seqno 0
    log append l --file f
    log head l
    log scan l --from 0 --limit 1 --follow
    log scan l -f
    log truncate l --below 1
    log list p
    status
    compact
    load --count 1 --acked f
    verify --acked f
    export --prefix p --format {jsonl,consul}
    import f
    backup f --force
    restore f --data d
    check --data d
    repair --data d --yes
    completions {bash,elvish,fish,powershell,zsh}";

const KVBENCH: &str = "\
    --clients 1 --writes 1 --keys 2 --value-size 1KiB --acked f
    --duration 1s --rate 1 --workload {put,get,mixed,write-read,txn,cas}
    check --program p --operations 1 --kills 1 --clients 2 --seed 1 --timeout 1s --scratch d -- -x
    compare --clients 1,8 --rounds 1 --seconds 1 --keys 2 --out d --scratch d
    compare --entrants kvgroup,kvd,valkey,etcd,postgres,old=./kvgroup
    compare writes slow-writes txn reads write-read cas footprint scale watchers stalled-watchers
    compare disk-use snapshot truncation ramp stall connections";

fn run(program: &str, line: &str) -> Output {
    Command::new(binary(program)).env_clear().args(line.split_whitespace()).output().unwrap()
}

/// `--help` ends the program before it does anything, but only if all before it could be parsed.
fn parses(program: &str, line: &str) -> bool {
    let (own, passed_on) = line.split_at(line.find(" -- ").unwrap_or(line.len()));
    run(program, &format!("{own} --help {passed_on}")).status.success()
}

/// Checks each line. One that ends in `{a,b}` stands for a line with each of those.
fn assert_parses(program: &str, lines: &str) {
    for line in lines.lines().chain(["-h", "-V", "--version"]) {
        let (start, choices) = line.split_once('{').unwrap_or((line, ""));
        for choice in choices.trim_end_matches('}').split(',') {
            assert!(parses(program, &format!("{start}{choice}")), "{program} {start}{choice}");
        }
    }
}

fn assert_reads(program: &str, variable: &str) {
    let help = String::from_utf8(run(program, "--help").stdout).unwrap();
    assert!(help.split([' ', '\n', '=', ']']).any(|word| word == variable), "{program} {variable}");
}

#[test]
fn help_does_not_hide_a_wrong_command_flag_or_value() {
    for line in ["nope", "get k --nope", "get k l", "export --format nope", "completions nope"] {
        assert!(!parses("kvctl", line), "{line}");
    }
}

#[test]
fn the_servers_take_their_flags_and_a_variable_for_each() {
    for (program, own) in [("kvd", ""), ("kvgroup", "--gather")] {
        let line = format!("{SERVER_FLAGS} {own}");
        assert_parses(program, &line);
        for flag in line.split(' ').filter_map(|word| word.strip_prefix("--")) {
            assert_reads(program, &format!("KV_{}", flag.to_uppercase().replace('-', "_")));
        }
    }
}

#[test]
fn the_tools_take_their_commands_flags_and_variables() {
    for (program, lines) in [("kvctl", KVCTL), ("kvbench", KVBENCH)] {
        assert_parses(program, lines);
        assert_parses(program, CLIENT_FLAGS);
        CLIENT_VARIABLES.iter().for_each(|variable| assert_reads(program, variable));
    }
    assert_parses("kvctl", &format!("log head l {CLIENT_FLAGS} --timeout 1s --no-retry"));
    assert!(
        run("kvctl", "help put").status.success() && run("kvbench", "help check").status.success()
    );
}
