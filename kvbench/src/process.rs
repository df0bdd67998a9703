//! A child process that does not outlive its owner.
//!
//! Its output goes to a file and not a pipe, which would block it once full. Waiting for it to be
//! ready is polling that file, and an error quotes the file's end.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

use crate::interrupt;

const START_TIME: Duration = Duration::from_secs(300);
const STOP_TIME: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(2);

/// A running server, whose output goes to a file. Dropping it stops it.
pub(crate) struct Process {
    child: Child,
    name: String,
    log: PathBuf,
    /// Where this run's output begins in `log`.
    log_start: usize,
    stop_signal: Signal,
}

impl Process {
    /// Starts `command`, and appends all that it prints to `log`.
    pub(crate) fn spawn(command: &mut Command, log: &Path, stop_signal: Signal) -> Result<Self> {
        interrupt::check()?;
        let name = command.get_program().display().to_string();
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        let log_start = usize::try_from(output.metadata()?.len())?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { child, name, log: log.to_owned(), log_start, stop_signal })
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub(crate) fn output(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(log.get(self.log_start..).unwrap_or_default()).into_owned()
    }

    /// Fails, with its last words, if it has ended.
    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        bail!("{} ended by itself ({status}):\n{}", self.name, last_lines(&self.output()))
    }

    /// Asks `ready` until it gives something.
    pub(crate) fn wait_for<T>(&mut self, mut ready: impl FnMut(&Self) -> Option<T>) -> Result<T> {
        let start = Instant::now();
        loop {
            if let Some(found) = ready(self) {
                return Ok(found);
            }
            interrupt::check()?;
            self.ensure_running()?;
            ensure!(
                start.elapsed() < START_TIME,
                "{} is not ready after {START_TIME:?}",
                self.name
            );
            sleep(POLL);
        }
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        kill_process(Pid::from_child(&self.child), signal)
            .with_context(|| format!("cannot signal {}", self.name))
    }

    /// `kill -9`, and waits until it is gone.
    pub(crate) fn kill(&mut self) {
        // Either fails only if it is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Asks it to stop, and kills it if it does not.
    pub(crate) fn stop(&mut self) {
        let running = |child: &mut Child| matches!(child.try_wait(), Ok(None));
        if running(&mut self.child) {
            let _ = kill_process(Pid::from_child(&self.child), self.stop_signal);
        }
        let start = Instant::now();
        while running(&mut self.child) && start.elapsed() < STOP_TIME {
            sleep(POLL);
        }
        self.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Runs `command` to its end, and gives its standard output.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    interrupt::check()?;
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let said = if stderr.is_empty() { &stdout } else { &stderr };
    ensure!(output.status.success(), "{name} failed ({}):\n{}", output.status, last_lines(said));
    Ok(stdout.into_owned())
}

/// Finds a program beside this one, or else on the `PATH`. A name with a slash is a path.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let own = std::env::current_exe().ok().filter(|_| !name.contains('/'));
    let beside = own.and_then(|own| which::which(own.with_file_name(name)).ok());
    beside.or_else(|| which::which(name).ok())
}

/// Makes room for thousands of connections, here and in every child.
pub(crate) fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If the system refuses, the connection that hits the limit says so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}
