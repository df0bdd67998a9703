//! The supervised command, with all that it starts, as the watchdog sees it.
//!
//! It leads a process group of its own, like a shell's job, and forwarded signals go to that
//! group. SIGTERM and SIGKILL, which must leave nothing running, also go to the descendants that
//! have left it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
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
        let leader = leader.map_err(|error| {
            require_program(program).err().unwrap_or_else(|| Failure::cannot_run(program, &error))
        })?;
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

/// Fails as starting `program` would, if there is no such file to execute, or no interpreter for it.
pub(crate) fn require_program(program: &OsStr) -> Result {
    let file = find_program(program).map_err(|error| Failure::cannot_run(program, &error))?;
    for name in interpreters(&file) {
        let Err(error) = find_program(name.as_ref()) else { continue };
        let cause = match name.ends_with('\r') {
            true => "its #! line ends in CRLF, as on Windows; save it with LF line ends".to_owned(),
            false => format!("its #! line names the interpreter {name}: {error}"),
        };
        return Err(Failure::cannot_run(program, &io::Error::new(error.kind(), cause)));
    }
    Ok(())
}

/// The program in a script's `#!` line, and the one that it looks up if it is `env`.
fn interpreters(script: &Path) -> Vec<String> {
    let mut line = String::new();
    let read = File::open(script).and_then(|it| BufReader::new(it.take(256)).read_line(&mut line));
    let line = read.ok().and_then(|_| line.strip_prefix("#!")?.strip_suffix('\n'));
    let words = line.unwrap_or_default().split([' ', '\t']).filter(|word| !word.is_empty());
    match Vec::from_iter(words)[..] {
        [env, name] if env.ends_with("/env") && !name.starts_with('-') => {
            vec![env.to_owned(), name.to_owned()]
        }
        [path, ..] if path.contains('/') => vec![path.to_owned()],
        _ => Vec::new(),
    }
}

fn find_program(program: &OsStr) -> io::Result<PathBuf> {
    let folders = match env::var_os("PATH") {
        _ if program.as_encoded_bytes().contains(&b'/') => OsString::new(),
        path => path.unwrap_or("/bin:/usr/bin".into()),
    };
    let mut error = Errno::NOENT;
    for file in env::split_paths(&folders).map(|folder| folder.join(program)) {
        match access(&file, Access::EXEC_OK) {
            Ok(()) if file.is_file() => return Ok(file),
            Ok(()) | Err(Errno::ACCESS) => error = Errno::ACCESS,
            Err(_) => {}
        }
    }
    Err(error.into())
}

pub(crate) fn ends_a_job(signal: Signal) -> bool {
    matches!(signal, Signal::HUP | Signal::INT | Signal::QUIT | Signal::TERM)
}
