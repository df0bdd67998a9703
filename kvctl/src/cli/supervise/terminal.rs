//! Lending the terminal to the command.
//!
//! The command's process group starts in the background, so that Ctrl-C and the rest of a pipeline
//! work as usual. If it touches the terminal, the kernel stops it, and it is then made the
//! foreground group until it ends.
//!
//! Only a process that ignores SIGTTOU may change the foreground group from the background, and
//! safe Rust cannot ignore a signal. So a shell does that, and runs kvctl again to make the call.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use rustix::process::Pid;
use rustix::termios::{tcgetpgrp, tcsetpgrp};

/// The first argument of the process that makes the call.
pub(super) const FLAG: &str = "--as-foreground-setter";

pub(super) struct Terminal {
    /// Found at the start, since an upgrade may replace the file while the command runs.
    kvctl: PathBuf,
    /// The process group of the supervising kvctl.
    owner: Pid,
    lent: bool,
}

impl Terminal {
    pub(super) fn of(owner: Pid) -> Self {
        Self { kvctl: std::env::current_exe().unwrap_or_default(), owner, lent: false }
    }

    /// Makes `group` the foreground group, if the owner is. False if it is not.
    pub(super) fn lend(&mut self, group: Pid) -> bool {
        let ours = File::open("/dev/tty").is_ok_and(|tty| tcgetpgrp(tty) == Ok(self.owner));
        let lent = ours && self.set_foreground(group);
        self.lent |= lent;
        lent
    }

    pub(super) fn take_back(&self) {
        if self.lent {
            self.set_foreground(self.owner);
        }
    }

    fn set_foreground(&self, group: Pid) -> bool {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"trap '' TTOU; exec "$0" "$@""#]).arg(&self.kvctl);
        shell.args([FLAG, &group.as_raw_pid().to_string()]).status().is_ok_and(|it| it.success())
    }
}

/// The process that makes the call. Its argument is the group.
pub(super) fn main(mut arguments: impl Iterator<Item = OsString>) -> Option<ExitCode> {
    let group = super::parse_pid(arguments.next()?)?;
    let done = File::open("/dev/tty").is_ok_and(|terminal| tcsetpgrp(terminal, group).is_ok());
    Some(if done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
