//! A server process with a directory of its own.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Answer, Connection, Disk, Request, binary, eventually};

/// How to start a server. It owns the scratch directory.
pub struct Launch {
    pub program: &'static str,
    pub flags: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// Options of the shell's `ulimit` to start it under, such as `-n 64`.
    pub ulimit: Option<&'static str>,
    scratch: TempDir,
    disk: Option<Disk>,
}

impl Launch {
    /// `program` is `kvgroup` or `kvd`.
    pub fn new(program: &'static str) -> Self {
        Self {
            program,
            flags: Vec::new(),
            variables: Vec::new(),
            ulimit: None,
            scratch: tempfile::tempdir().unwrap(),
            disk: None,
        }
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    /// Writes the file `tokens` in the scratch directory, and passes it as `--tokens`.
    pub fn tokens(self, grants: impl AsRef<[u8]>) -> Self {
        fs::write(self.path("tokens"), grants).unwrap();
        self.flags(&["--tokens", "tokens"])
    }

    /// Lets the test hold and fail the server's syncs, through [`Server::disk`]. Linux only.
    pub fn faulty_disk(mut self) -> Self {
        self.disk = Some(Disk::new(self.scratch.path()));
        self
    }

    /// A path in the scratch directory, which is also the server's working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn command(&self, listen: &str) -> Command {
        let mut command = Command::new(binary(self.program));
        if let Some(limit) = self.ulimit {
            command = Command::new("/bin/sh");
            command
                .args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)])
                .arg(binary(self.program));
        }
        command.env_clear().current_dir(&self.scratch).stdin(Stdio::null());
        command.args(["--listen", listen]).args(&self.flags).envs(self.variables.iter().cloned());
        if let Some(disk) = &self.disk {
            disk.attach(&mut command);
        }
        command
    }

    pub fn start(self) -> Server {
        self.try_start().unwrap_or_else(|log| panic!("the server did not start: {log}"))
    }

    /// Starts it without waiting until it serves, with a port for probes.
    pub fn spawn(self) -> Server {
        let mut server =
            Server { launch: self, address: String::new(), recovered: String::new(), child: None };
        server.spawn("127.0.0.1:0");
        server
    }

    /// The error is its log.
    pub fn try_start(self) -> Result<Server, String> {
        let mut server =
            Server { launch: self, address: String::new(), recovered: String::new(), child: None };
        if server.try_start("127.0.0.1:0") { Ok(server) } else { Err(server.log()) }
    }
}

/// Dropping it kills the process.
pub struct Server {
    /// It may be changed before a restart.
    pub launch: Launch,
    /// Such as `127.0.0.1:41234`. A restart keeps it.
    pub address: String,
    /// The first line that the last start printed.
    pub recovered: String,
    child: Option<Child>,
}

impl Server {
    /// A `kvgroup` with default flags.
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(flags: &[&str]) -> Self {
        Launch::new("kvgroup").flags(flags).start()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn data(&self) -> PathBuf {
        self.launch.path("data")
    }

    pub fn disk(&self) -> &Disk {
        self.launch.disk.as_ref().expect("launched with a faulty disk")
    }

    /// All that it has written to standard error.
    pub fn log(&self) -> String {
        fs::read_to_string(self.launch.path("stderr")).unwrap_or_default()
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("the server is running").id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    /// `kill -9`, if it is running.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// SIGTERM, and waits for the exit.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        let child = self.child.as_mut().unwrap();
        eventually("the server exits", || child.try_wait().unwrap().is_some());
        self.child.take().unwrap().wait().unwrap()
    }

    /// Kills it if it is running, and starts it again on the same directory and port.
    pub fn restart(&mut self) {
        self.kill();
        let address = self.address.clone();
        eventually("the port is free again", || {
            let started = self.try_start(&address);
            let last_words = self.log().lines().last().unwrap_or_default().to_owned();
            assert!(started || last_words.contains("cannot listen"), "{last_words}");
            started
        });
    }

    /// Like [`Launch::spawn`], on the same directory. It begins a new log.
    pub fn spawn(&mut self, listen: &str) {
        self.kill();
        let log = File::create(self.launch.path("stderr")).unwrap();
        let mut command = self.launch.command(listen);
        command.args(["--probe-listen", "127.0.0.1:0"]).stdout(Stdio::null()).stderr(log);
        self.child = Some(command.spawn().unwrap());
    }

    /// Waits until a server that was spawned serves, and notes its address.
    pub fn await_serving(&mut self) {
        eventually("it serves", || self.probe("/readyz").is_some_and(|it| it.status == 200));
        self.address = self.logged_address("serving");
    }

    /// Asks the port for probes, which is closed for an instant when the server starts over.
    pub fn probe(&self, path: &str) -> Option<Answer> {
        Request::new(&self.logged_address("answering probes"), &format!("GET {path}"))
            .try_send()
            .ok()
    }

    fn logged_address(&self, message: &str) -> String {
        let mut address = None;
        eventually(message, || {
            let log = self.log();
            let mut lines = log.lines().rev().filter_map(|line| line.parse::<Value>().ok());
            let line = lines.find(|line| line["message"] == message);
            address = line.and_then(|line| line["address"].as_str().map(str::to_owned));
            address.is_some()
        });
        address.unwrap()
    }

    fn try_start(&mut self, listen: &str) -> bool {
        let log = File::options().create(true).append(true).open(self.launch.path("stderr"));
        let mut command = self.launch.command(listen);
        let mut child = command.stdout(Stdio::piped()).stderr(log.unwrap()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let (Some(recovered), Some(listening)) = (lines.next(), lines.next()) else {
            child.wait().unwrap();
            return false;
        };
        self.address = listening.strip_prefix("listening on ").unwrap().to_owned();
        (self.recovered, self.child) = (recovered, Some(child));
        true
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.address).unwrap()
    }

    /// `line` is a method and a target, sent as they are: `PUT /v1/keys/a`.
    pub fn request(&self, line: &str) -> Request {
        Request::new(&self.address, line)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.log());
        }
    }
}
