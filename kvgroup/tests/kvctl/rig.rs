//! A server behind a relay, and kvctl aimed at it from the server's scratch folder.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;

use kvctl::Client;
use rustix::process::{Pid, kill_process};
use serde_json::Value;

use crate::harness::relay::{self, Route};
use crate::harness::{self, PATIENCE, Server, Signal};

pub(crate) struct Rig {
    server: Server,
    route: Arc<Mutex<Route>>,
    /// Where kvctl is aimed: at the relay, unless a test puts a proxy in its place.
    pub(crate) url: String,
}

impl Rig {
    pub(crate) fn start(flags: &[&str]) -> Self {
        let server = Server::with(flags);
        let route = Route { target: Some(server.address.clone()), ..Route::default() };
        let route = Arc::new(Mutex::new(route));
        Self { server, url: relay::start(route.clone()), route }
    }

    pub(crate) fn kill(&mut self) {
        self.route.lock().unwrap().target = None;
        self.server.kill();
    }

    pub(crate) fn restart(&mut self) {
        self.server.restart();
        self.route.lock().unwrap().target = Some(self.server.address.clone());
    }

    /// Loses the next answers to kvctl. [`Rig::client`] does not go through the relay.
    pub(crate) fn lose_answers(&self, count: usize) {
        self.route.lock().unwrap().answers_to_lose = count;
    }

    pub(crate) fn answers_to_lose(&self) -> usize {
        self.route.lock().unwrap().answers_to_lose
    }

    /// Lets kvctl's next put vanish, as on a connection that has died in silence.
    pub(crate) fn swallow_a_put(&self) {
        self.route.lock().unwrap().puts_to_swallow = 1;
    }

    /// The method and target of each request that kvctl has sent.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.route.lock().unwrap().requests.clone()
    }

    /// Waits until the server holds so many puts that wait for a lock.
    pub(crate) fn await_line_of(&self, waiters: usize) {
        let gauge = format!("\nkv_lock_waiters {waiters}\n");
        let metrics = || self.server.request("GET /metrics").send().text();
        harness::eventually(&gauge, || metrics().contains(&gauge));
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.server.launch.path(name)
    }

    pub(crate) fn client(&self) -> Client {
        Client::builder(self.server.url()).build().unwrap()
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(harness::binary("kvctl"));
        command.args(arguments).current_dir(self.path(".")).env("KV_SERVER", &self.url);
        command.env_remove("KV_TOKEN").env_remove("KV_CA_CERT");
        command
    }

    /// Runs kvctl, which must exit with `code`, and gives its output and its errors.
    pub(crate) fn run(&self, code: i32, arguments: &[&str]) -> [String; 2] {
        let output = self.command(arguments).output().unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(code), "kvctl {arguments:?}: {out}{errors}");
        [out, errors]
    }

    pub(crate) fn ok(&self, arguments: &[&str]) -> String {
        let [out, _] = self.run(0, arguments);
        out
    }

    pub(crate) fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[arguments, &["--json"]].concat())).unwrap()
    }

    pub(crate) fn fails(&self, code: i32, arguments: &[&str]) -> String {
        let [_, errors] = self.run(code, arguments);
        errors
    }

    pub(crate) fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(self.command(arguments))
    }
}

/// A kvctl that is still at work. It is killed when this is dropped.
pub(crate) struct Running {
    child: Child,
    out: Receiver<String>,
    errors: Receiver<String>,
}

impl Running {
    pub(crate) fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (out, errors) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, out: lines_of(out), errors: lines_of(errors) }
    }

    pub(crate) fn line(&mut self) -> String {
        self.out.recv_timeout(PATIENCE).unwrap_or_else(|error| {
            panic!("no line ({error}): {:?}", self.errors.try_iter().collect::<Vec<_>>())
        })
    }

    /// Waits for a line on standard error that holds `words`.
    pub(crate) fn await_note(&mut self, words: &str) {
        while !self.errors.recv_timeout(PATIENCE).expect(words).contains(words) {}
    }

    pub(crate) fn type_line(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits until nobody holds its standard error, and gives its exit code and its errors.
    pub(crate) fn finish(mut self) -> (i32, String) {
        let mut errors = String::new();
        loop {
            match self.errors.recv_timeout(PATIENCE) {
                Ok(line) => errors += &(line + "\n"),
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Err(mpsc::RecvTimeoutError::Timeout) => panic!("it is still running: {errors}"),
            }
        }
        let status = self.child.wait().unwrap();
        (status.code().unwrap_or_else(|| 128 + status.signal().unwrap()), errors)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and(self.child.wait());
    }
}

fn lines_of(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || BufReader::new(pipe).lines().try_for_each(|l| sender.send(l.unwrap())));
    lines
}
