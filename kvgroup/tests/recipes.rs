//! Runs the tutorial, the recipes and the archive's guides as they are written, and compares what they
//! print with the `text` blocks that follow them.

#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

mod harness;

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use harness::{Archive, Server, Signal, binary, eventually};
use rustix::process::{Pid, kill_process_group};

const RECIPES: &str = include_str!("../../docs/recipes.md");
const STRICT_BASH: &[&str] = &["bash", "-euo", "pipefail", "-c"];

#[test]
fn the_tutorial_runs_in_one_shell() {
    assert_session(include_str!("../../docs/tutorial.md"), &[]);
}

/// `.ci/minio` runs it with a bucket.
#[test]
fn the_guides_to_the_archive_run_in_one_shell() {
    assert_session_with_archive(include_str!("../../docs/recover-from-the-archive.md"));
}

/// `.ci/minio` runs it with a bucket.
#[test]
fn the_guide_to_a_standby_runs_in_one_shell() {
    assert_session_with_archive(include_str!("../../docs/run-a-standby.md"));
}

fn assert_session_with_archive(page: &str) {
    let archive = Archive::directory_or_bucket();
    let page = page.replace("ARCHIVE=./archive", &format!("ARCHIVE='{}'", archive.url));
    assert_session(&page, &archive.variables);
}

#[test]
#[ignore = "needs etcd; .ci/etcd runs it"]
fn the_guide_to_replacing_etcd_runs_in_one_shell() {
    assert_session(include_str!("../../docs/replace-etcd.md"), &[]);
}

#[test]
#[ignore = "needs etcd; .ci/etcd runs it"]
fn the_guide_to_an_etcd_cluster_runs_in_one_shell() {
    assert_session(include_str!("../../docs/move-to-etcd.md"), &[]);
}

#[test]
#[ignore = "needs jq; .ci/recipes runs it"]
fn the_shell_recipes_work() {
    assert_recipes(RECIPES, "sh", STRICT_BASH);
}

#[test]
#[ignore = "needs Python; .ci/recipes runs it"]
fn the_python_recipes_work() {
    assert_recipes(RECIPES, "python", &["python3", "-c"]);
}

/// The console's tests run it in a browser, through an outage.
#[test]
#[ignore = "needs Node; .ci/recipes runs it"]
fn the_javascript_recipe_works() {
    assert_recipes(RECIPES, "js", &["node", "--input-type=module", "-e"]);
}

#[test]
#[ignore = "needs jq; .ci/recipes runs it"]
fn the_election_outlasts_a_restart() {
    let recipe = &RECIPES[RECIPES.find("## Elect a leader").unwrap()..];
    let (functions, _) = examples(recipe, "sh")[0].0.split_once("\n\n").unwrap();
    let mut server = Server::start();
    let node = |name| {
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("{functions}\nnode {name} address")]);
        bash.env_clear().env("KV", server.url()).env("PATH", std::env::var("PATH").unwrap());
        Group(bash.process_group(0).spawn().unwrap())
    };
    let get = |server: &Server, path| server.request(&format!("GET {path}")).send().text();
    let one_waits = |server: &Server| get(server, "/metrics").contains("\nkv_lock_waiters 1");
    let ada = node("ada");
    eventually("ada leads", || get(&server, "/v1/keys/leader") == "ada");
    let _bob = node("bob");
    eventually("bob waits", || one_waits(&server));

    server.restart();
    eventually("bob waits again", || one_waits(&server));
    drop(ada);
    eventually("bob leads", || get(&server, "/v1/keys/leader") == "bob");
}

fn assert_session(page: &str, variables: &[(String, String)]) {
    // The page's own ports may belong to servers with real data.
    let free = [(); 7].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let free = free.map(|listener| listener.local_addr().unwrap().to_string());
    let page = (7001..).zip(free).fold(page.to_owned(), |page, (port, address)| {
        page.replace(&format!("127.0.0.1:{port}"), &address)
    });
    let (script, expected): (String, String) = examples(&page, "sh").into_iter().unzip();
    assert_prints(&["bash", "-c"], &script, variables, &expected);
}

fn assert_recipes(page: &str, language: &str, interpreter: &[&str]) {
    for (script, expected) in examples(page, language) {
        let server = Server::start();
        assert_prints(interpreter, script, &[("KV".to_owned(), server.url())], expected);
    }
}

/// Each block in `language`, with the next `text` block.
fn examples<'a>(page: &'a str, language: &str) -> Vec<(&'a str, &'a str)> {
    let mut blocks = page.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap());
    let mut examples = Vec::new();
    while let Some((_, script)) = blocks.find(|(tag, _)| *tag == language) {
        examples.push((script, blocks.clone().find(|(tag, _)| *tag == "text").unwrap().1));
    }
    assert!(!examples.is_empty(), "the page has no {language} block");
    examples
}

/// Runs `script` in an empty directory. In a line of `expected`, one `…` stands for any text.
fn assert_prints(
    interpreter: &[&str],
    script: &str,
    variables: &[(String, String)],
    expected: &str,
) {
    let directory = tempfile::tempdir().unwrap();
    let output = directory.path().join("output");
    let programs = binary("kvctl").with_file_name("");
    let child = Command::new(interpreter[0])
        .args(&interpreter[1..])
        .arg(script)
        .env_clear()
        .envs(variables.iter().cloned())
        .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
        .current_dir(&directory)
        .stdin(Stdio::null())
        .stdout(File::create(&output).unwrap())
        .process_group(0)
        .spawn();
    let mut group = Group(child.expect(interpreter[0]));
    eventually("the script ends", || group.0.try_wait().unwrap().is_some());

    let printed = fs::read_to_string(output).unwrap();
    let fits = |(line, pattern): (&str, &str)| match pattern.split_once('…') {
        Some((start, end)) => line.starts_with(start) && line.ends_with(end),
        None => line == pattern,
    };
    assert!(
        group.0.wait().unwrap().success()
            && printed.lines().count() == expected.lines().count()
            && printed.lines().zip(expected.lines()).all(fits),
        "{script}\nfailed, or printed\n{printed}\ninstead of\n{expected}"
    );
}

/// The leader of a process group. Dropping it kills whatever the script left running.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
    }
}
