//! Finding every process that this one has started, directly or not.
//!
//! A process group is not enough: `timeout`, `setsid` and shells with job control all leave it.
//! Ancestry cannot be left, once this process is a *subreaper*, which inherits the orphans below
//! it in place of init. Both that and `/proc` are Linux's; elsewhere no descendant is found, and
//! only the group is reached.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};

/// How long killed processes get to vanish. One that belongs to another user never will.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes this process the parent of every descendant that loses its own.
pub(super) fn adopt_orphans() {
    // Where a sandbox refuses this, descendants that still have their parents are found anyway.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(getpid()));
}

/// The descendants, parents first, except the `spared` ones and those below them.
pub(super) fn list(spared: &[Pid]) -> Vec<Pid> {
    let mut children = children_by_parent().unwrap_or_default();
    let mut found = vec![getpid()];
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        let below = children.remove(parent).unwrap_or_default();
        found.extend(below.into_iter().filter(|child| !spared.contains(child)));
        next += 1;
    }
    found.split_off(1)
}

/// Reaps the children among what [`list`] finds that have ended, and gives the rest.
pub(super) fn reap(spared: &[Pid]) -> Vec<Pid> {
    let is_reaped = |pid| matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(Some(_)));
    list(spared).into_iter().filter(|&pid| !is_reaped(pid)).collect()
}

/// Kills and reaps what [`list`] finds.
pub(super) fn kill(spared: &[Pid]) {
    let started = Instant::now();
    // A process can fork between the listing and the signal, so this goes on until none is left.
    loop {
        let left = reap(spared);
        if left.is_empty() || started.elapsed() > KILL_TIMEOUT {
            return;
        }
        for pid in left {
            let _ = kill_process(pid, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn children_by_parent() -> Option<HashMap<Pid, Vec<Pid>>> {
    // The `/proc` of another PID namespace has numbers that mean other processes here.
    if super::parse_pid(fs::read_link("/proc/self").ok()?.into())? != getpid() {
        return None;
    }
    let mut children = HashMap::<_, Vec<_>>::new();
    for entry in fs::read_dir("/proc").ok()?.flatten() {
        if let Some(pid) = super::parse_pid(entry.file_name())
            && let Ok(stat) = fs::read(entry.path().join("stat"))
            && let Some(parent) = parent_in(&stat)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    Some(children)
}

/// Reads `PID (NAME) STATE PARENT ...`, where the name may hold any bytes.
fn parent_in(stat: &[u8]) -> Option<Pid> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    super::parse_pid(str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_the_parent() {
        assert_eq!(parent_in(b"90 (a) S 7 \xff\n) R 42 90 90 0"), Pid::from_raw(42));
    }
}
