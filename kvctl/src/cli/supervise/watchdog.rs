//! The watchdog: a second kvctl process, which is the command's parent.
//!
//! Nothing can run after SIGKILL, so a lone kvctl that got one would leave the command running
//! with nobody to renew its hold. The watchdog, in a process group of its own, sees kvctl die and
//! kills the job. If the watchdog dies instead, kvctl inherits the job and kills it.
//!
//! The two need no channel. kvctl sends signals, and the watchdog exits with the command's code
//! once it is safe to give the hold up.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command, ExitCode, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};
use std::{env, mem};

use rustix::process::{Pid, Signal, getpgrp, getppid, kill_process, setpgid};

use super::job::{Job, ends_a_job};
use super::terminal::Terminal;
use super::{Task, descendants};
use crate::cli::failure::{Failure, Result};
use crate::cli::{report, signals};

/// The watchdog's first argument.
pub(super) const FLAG: &str = "--as-watchdog";

/// How often each process looks at the clocks and at the other.
pub(super) const TICK: Duration = Duration::from_millis(20);

pub(super) const FORWARDED: [Signal; 7] = {
    use Signal as S;
    [S::HUP, S::INT, S::QUIT, S::TERM, S::USR1, S::USR2, S::WINCH]
};

/// These would suspend kvctl and its renewals, and leave the command running.
pub(super) const SWALLOWED: [Signal; 2] = [Signal::TSTP, Signal::TTIN];

/// Tells the watchdog that time is up, and it must kill the job.
const KILL_JOB: Signal = Signal::ALARM;

/// How long the descendants of a command that a signal ended get to follow it.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// The watchdogs that are running. A worker has several, and none may touch another's job.
static WATCHDOGS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

fn watchdogs() -> MutexGuard<'static, Vec<Pid>> {
    WATCHDOGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// kvctl's handle on a watchdog.
pub(super) struct Watchdog {
    process: Child,
    /// Descendants that kvctl had before, such as the `tee` of `> >(tee log)` or what an earlier job
    /// left running. They are no part of this job, and are never killed.
    unrelated: Vec<Pid>,
}

impl Watchdog {
    pub(super) fn start(Task { command, variables, input, json }: Task) -> Result<Self> {
        descendants::adopt_orphans();
        let mut watchdogs = watchdogs();
        let unrelated = descendants::reap(&watchdogs);
        // `/proc/self/exe` works even if an upgrade has replaced the program during a long `--wait`.
        // It also names the process `exe`, so that `killall -9 kvctl` spares the watchdog.
        let linux = cfg!(target_os = "linux");
        let kvctl = if linux { Ok("/proc/self/exe".into()) } else { env::current_exe() };
        let process = kvctl.and_then(|kvctl| {
            Command::new(kvctl)
                .arg0("watchdog")
                .args([FLAG, &process::id().to_string(), &json.to_string()])
                .args(command)
                .envs(variables.iter().cloned())
                .stdin(input.map_or_else(Stdio::inherit, Stdio::from))
                .spawn()
        });
        let process = process.map_err(|error| {
            Failure::unfinished(format!("cannot start the watchdog from kvctl's file: {error}"))
        })?;
        watchdogs.push(Pid::from_child(&process));
        Ok(Self { process, unrelated })
    }

    pub(super) fn forward(&self, signal: Signal) {
        // It cannot fail: the id is our child's until `exit_code` has reaped it.
        let _ = kill_process(Pid::from_child(&self.process), signal);
    }

    pub(super) fn kill_job(&self) {
        self.forward(KILL_JOB);
        self.forward(Signal::CONT);
    }

    /// What is left of the job once the watchdog has exited.
    pub(super) fn survivors(&self) -> Vec<i32> {
        let watchdogs = watchdogs();
        descendants::list(&[&watchdogs[..], &self.unrelated].concat())
            .into_iter()
            .map(Pid::as_raw_pid)
            .collect()
    }

    /// The command's exit code, once the job is over.
    pub(super) fn exit_code(&mut self) -> Result<Option<u8>> {
        let ended = self.process.try_wait();
        let code = match &ended {
            Ok(None) => return Ok(None),
            Ok(Some(status)) => status.code(),
            Err(_) => None,
        };
        let mut watchdogs = watchdogs();
        watchdogs.retain(|&pid| pid != Pid::from_child(&self.process));
        if let Some(code) = code {
            return Ok(Some(code as u8));
        }
        descendants::kill(&[&watchdogs[..], &self.unrelated].concat());
        match ended.ok().flatten().and_then(|status| Signal::from_named_raw(status.signal()?)) {
            // A forwarded signal came before the watchdog had handlers, so no command had started.
            Some(signal) if FORWARDED.contains(&signal) => Ok(Some(128 + signal.as_raw() as u8)),
            _ => Err(Failure::unfinished("the watchdog was killed, so the command was stopped")),
        }
    }
}

/// The watchdog process. Its arguments are kvctl's id, whether errors are JSON, and the command.
pub(super) fn main(mut arguments: impl Iterator<Item = OsString>) -> Option<ExitCode> {
    let kvctl = super::parse_pid(arguments.next()?)?;
    let json = arguments.next()? == "true";
    let (program, arguments) = (arguments.next()?, arguments.collect::<Vec<_>>());

    let kvctl_group = getpgrp();
    // A signal to kvctl's whole group must reach the command once, and SIGKILL must not reach us.
    let _ = setpgid(None, None);
    descendants::adopt_orphans();
    let (sender, inbox) = mpsc::channel();
    let caught = FORWARDED.into_iter().chain(SWALLOWED).chain([KILL_JOB, Signal::CHILD]);
    let ended = signals::handle(caught, move |signal| sender.send(signal).unwrap_or(()))
        .and_then(|()| Job::start(&program, &arguments))
        .map(|job| {
            let mut terminal = Terminal::of(kvctl_group);
            let code = watch(&job, &mut terminal, &inbox, kvctl);
            // Only if kvctl is alive. If it has died, its shell has the terminal now.
            if getppid() == Some(kvctl) {
                terminal.take_back();
            }
            code
        });
    Some(ended.map(ExitCode::from).unwrap_or_else(|failure| {
        // A terminal can be set to suspend a background group that writes to it.
        let _ = setpgid(None, Some(kvctl_group));
        report::failure(failure, json, "")
    }))
}

/// Looks after the job until it is over, and gives the command's exit code.
fn watch(job: &Job, terminal: &mut Terminal, inbox: &mpsc::Receiver<Signal>, kvctl: Pid) -> u8 {
    let mut ended: Option<(Instant, u8)> = None;
    let (mut got_stop_signal, mut sent_term) = (false, false);
    while getppid() == Some(kvctl) {
        match inbox.recv_timeout(TICK) {
            Ok(KILL_JOB) => break,
            Ok(signal) if FORWARDED.contains(&signal) => {
                got_stop_signal |= ends_a_job(signal);
                job.signal_group(signal);
                if signal == Signal::TERM {
                    job.terminate_outside_group();
                    sent_term = true;
                }
            }
            _ => {}
        }
        ended = ended.or(job.reap(terminal).map(|code| (Instant::now(), code)));
        let Some((at, code)) = ended else { continue };
        // What a command leaves running when it ends of its own accord is its own business.
        if !got_stop_signal || !job.lingers() {
            return code;
        }
        if !mem::replace(&mut sent_term, true) {
            job.terminate_outside_group();
        }
        if at.elapsed() > GRACE_PERIOD {
            break;
        }
    }
    job.kill();
    ended.map_or(128 + Signal::KILL.as_raw() as u8, |(_, code)| code)
}
