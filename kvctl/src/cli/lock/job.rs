//! The command that runs under a lock, in a process group of its own so that one signal reaches
//! all that it starts.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

use crate::failure::{Failure, Result};

/// Kills the group if its input ends without a second line, which is when kvctl has been killed.
const WATCHDOG: &str = r#"read -r group && { read -r _ || kill -s KILL -- "-$group"; }"#;

pub(super) struct Job {
    group: Pid,
    watchdog: Child,
    /// The terminal, once the command has been given it.
    terminal: Option<File>,
}

impl Job {
    pub(super) fn start(command: &[OsString], fencing_token: u64) -> Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| Failure::unfinished(format!("cannot run /bin/sh: {error}")))?;
        let (program, arguments) = command.split_first().expect("clap requires a command");
        let leader = Command::new(program)
            .args(arguments)
            .env("KV_FENCING_TOKEN", fencing_token.to_string())
            .process_group(0)
            .spawn()
            .map_err(|error| {
                // The codes of a shell.
                let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
                Failure::with_code(code, format!("cannot run {}: {error}", program.display()))
            })?;
        let job =
            Self { group: Pid::from_raw(leader.id().cast_signed()), watchdog, terminal: None };
        job.tell_watchdog(&format!("{}\n", job.group));
        // Using the terminal from the background would suspend kvctl, and with it the renewals.
        // A child inherits the mask, so this comes last.
        let _ = SigSet::from(Signal::SIGTTOU).thread_block();
        Ok(job)
    }

    fn tell_watchdog(&self, line: &str) {
        if let Some(mut pipe) = self.watchdog.stdin.as_ref() {
            // If somebody has killed it, the command is no worse off for going on.
            let _ = pipe.write_all(line.as_bytes());
        }
    }

    pub(super) fn signal(&self, signal: Signal) {
        // It fails only if there is nobody left to signal.
        let _ = killpg(self.group, signal);
        if ends_a_job(signal) {
            // A suspended process would not notice.
            let _ = killpg(self.group, Signal::SIGCONT);
        }
    }

    /// Whether the command, or anything that it started, is still there.
    pub(super) fn lingers(&self) -> bool {
        killpg(self.group, None).is_ok()
    }

    /// The command's exit code as a shell gives it, if it has just ended.
    pub(super) fn poll(&mut self) -> Result<Option<u8>> {
        let status = waitpid(self.group, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED));
        match status.map_err(|e| Failure::unfinished(format!("lost track of the command: {e}")))? {
            WaitStatus::Exited(_, code) => return Ok(Some(code as u8)),
            WaitStatus::Signaled(_, signal, _) => return Ok(Some(128 + signal as u8)),
            WaitStatus::Stopped(_, Signal::SIGTTIN | Signal::SIGTTOU) => self.lend_terminal(),
            // After Ctrl-Z it would keep both the lock and the terminal, for ever.
            WaitStatus::Stopped(_, Signal::SIGTSTP) => self.signal(Signal::SIGCONT),
            _ => {}
        }
        Ok(None)
    }

    /// Makes the command the foreground job, if kvctl is. Either way it may try again.
    fn lend_terminal(&mut self) {
        if let Ok(terminal) = File::open("/dev/tty")
            && tcgetpgrp(&terminal) == Ok(getpgrp())
            && tcsetpgrp(&terminal, self.group).is_ok()
        {
            self.terminal = Some(terminal);
        } else {
            thread::sleep(Duration::from_millis(20));
        }
        self.signal(Signal::SIGCONT);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(terminal) = &self.terminal {
            let _ = tcsetpgrp(terminal, getpgrp());
        }
        // After a panic nobody renews the lock, so the watchdog is left to do its work.
        if !thread::panicking() {
            self.tell_watchdog("done\n");
        }
        let _ = self.watchdog.wait();
    }
}

pub(super) fn ends_a_job(signal: Signal) -> bool {
    matches!(signal, Signal::SIGHUP | Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM)
}
