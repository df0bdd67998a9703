//! The supervised command, with all that it starts, as the watchdog sees it.
//!
//! It leads a process group of its own, like a shell's job, and forwarded signals go to that
//! group. SIGTERM and SIGKILL, which must leave nothing running, also go to the descendants that
//! have left it.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use rustix::fs::{Access, access};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpgid, kill_process, kill_process_group, test_kill_process_group,
    wait,
};

use super::descendants;
use super::terminal::Terminal;
use crate::cli::failure::{Failure, Result};

pub(super) struct Job {
    /// The command's process id, which is also its group's.
    leader: Pid,
}

impl Job {
    pub(super) fn start(program: &OsStr, arguments: &[OsString]) -> Result<Self> {
        let spawn = |command: &mut Command| command.args(arguments).process_group(0).spawn();
        let leader = spawn(&mut Command::new(program)).or_else(|error| {
            // As for `execvp` and every shell, an executable file with no `#!` is a shell script.
            match Errno::from_io_error(&error) {
                Some(Errno::NOEXEC) => {
                    spawn(Command::new("/bin/sh").args(["-c", r#"exec "$0" "$@""#]).arg(program))
                }
                _ => Err(error),
            }
        });
        let leader = leader.map_err(|error| Failure::cannot_run(program, &error))?;
        Ok(Self { leader: Pid::from_child(&leader) })
    }

    pub(super) fn signal_group(&self, signal: Signal) {
        // It fails only if there is nobody left to signal.
        let _ = kill_process_group(self.leader, signal);
        if ends_a_job(signal) {
            // A suspended process would not notice.
            let _ = kill_process_group(self.leader, Signal::CONT);
        }
    }

    /// Sends SIGTERM to the descendants that [`Job::signal_group`] does not reach.
    pub(super) fn terminate_outside_group(&self) {
        for pid in descendants::list(&[]) {
            if getpgid(Some(pid)) != Ok(self.leader) {
                let _ = kill_process(pid, Signal::TERM).and(kill_process(pid, Signal::CONT));
            }
        }
    }

    pub(super) fn kill(&self) {
        self.signal_group(Signal::KILL);
        descendants::kill(&[]);
    }

    /// Whether the command, or anything that it started, is still there.
    pub(super) fn lingers(&self) -> bool {
        test_kill_process_group(self.leader).is_ok() || !descendants::list(&[]).is_empty()
    }

    /// Reaps the command and adopted orphans. If the command has just ended, this gives its exit
    /// code as a shell would.
    pub(super) fn reap(&self, terminal: &mut Terminal) -> Option<u8> {
        let mut code = None;
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            if pid != self.leader {
                continue;
            }
            code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
            match status.stopping_signal().and_then(Signal::from_named_raw) {
                Some(Signal::TTIN | Signal::TTOU) if terminal.lend(self.leader) => {}
                // kvctl is in the background itself. The command will ask again.
                Some(Signal::TTIN | Signal::TTOU) => thread::sleep(Duration::from_millis(20)),
                // After Ctrl-Z it would keep both its hold and the terminal, for ever.
                Some(Signal::TSTP) => {}
                _ => continue,
            }
            self.signal_group(Signal::CONT);
            // It may stop again at once, and the caller has other things to look after.
            break;
        }
        code.map(|code| code as u8)
    }
}

/// Fails as starting `program` would, if there is no such file to execute.
pub(crate) fn require_program(program: &OsStr) -> Result {
    let folders = match env::var_os("PATH") {
        _ if program.as_encoded_bytes().contains(&b'/') => OsString::new(),
        path => path.unwrap_or("/bin:/usr/bin".into()),
    };
    let mut error = Errno::NOENT;
    for file in env::split_paths(&folders).map(|folder| folder.join(program)) {
        match access(&file, Access::EXEC_OK) {
            Ok(()) if file.is_file() => return Ok(()),
            Ok(()) | Err(Errno::ACCESS) => error = Errno::ACCESS,
            Err(_) => {}
        }
    }
    Err(Failure::cannot_run(program, &error.into()))
}

pub(crate) fn ends_a_job(signal: Signal) -> bool {
    matches!(signal, Signal::HUP | Signal::INT | Signal::QUIT | Signal::TERM)
}
