//! What a process uses, as Linux counts it in `/proc`: CPU time, memory and disk.
//!
//! Measuring from outside treats every server alike. A server's children count as its own, since
//! PostgreSQL works in them and Valkey rewrites its log in one.

use std::fs;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

pub(crate) const MIB: f64 = (1 << 20) as f64;
const SAMPLE_EVERY: Duration = Duration::from_millis(20);

/// Running totals, which include children that have ended.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Counters {
    pub(crate) user_seconds: f64,
    pub(crate) system_seconds: f64,
    /// Bytes of files that it has changed, and that so have to go to disk.
    pub(crate) written_bytes: f64,
}

impl Counters {
    /// A process that has ended counts as zero.
    pub(crate) fn of(processes: &[u32]) -> Self {
        let mut total = Self::default();
        for id in processes {
            let stat = read(format!("/proc/{id}/stat"));
            let seconds = |index| {
                let ticks = stat_field(&stat, index).and_then(|ticks| ticks.parse::<f64>().ok());
                ticks.unwrap_or_default() / rustix::param::clock_ticks_per_second() as f64
            };
            total.user_seconds += seconds(14) + seconds(16);
            total.system_seconds += seconds(15) + seconds(17);
            total.written_bytes += named(*id, "io", "write_bytes:").unwrap_or_default();
        }
        total
    }

    pub(crate) fn since(self, before: Self) -> Self {
        Self {
            user_seconds: self.user_seconds - before.user_seconds,
            system_seconds: self.system_seconds - before.system_seconds,
            written_bytes: self.written_bytes - before.written_bytes,
        }
    }

    pub(crate) fn cpu_seconds(self) -> f64 {
        self.user_seconds + self.system_seconds
    }
}

/// A process and its children.
pub(super) fn family(process: u32) -> Result<Vec<u32>> {
    let parent = process.to_string();
    let names = fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
    let all = names.filter_map(|name| name.to_str()?.parse().ok());
    let is_child = |id| stat_field(&read(format!("/proc/{id}/stat")), 4) == Some(&parent);
    Ok(all.filter(|&id| id == process || is_child(id)).collect())
}

/// Whether any of its threads is running or waiting for the disk.
pub(super) fn is_active(process: u32) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    threads.any(|it| matches!(stat_field(&read(it.path().join("stat")), 3), Some("R" | "D")))
}

/// The size that its `status` file gives after `name`.
pub(super) fn memory_mib(process: u32, name: &str) -> Result<f64> {
    Ok(named(process, "status", name).context("the server has ended")? / 1024.0)
}

/// Empty if the process has ended, as it may at any moment.
fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// A field from the third on, as proc_pid_stat(5) numbers them.
fn stat_field(stat: &str, number: usize) -> Option<&str> {
    stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)
}

/// The number after `name` in a file of `/proc`.
fn named(process: u32, file: &str, name: &str) -> Option<f64> {
    let text = read(format!("/proc/{process}/{file}"));
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// The size of the files under `directory`, any of which may vanish meanwhile.
pub(crate) fn directory_mib(directory: &Path) -> Result<f64> {
    let mut total = 0.0;
    for entry in fs::read_dir(directory)?.flatten() {
        total += match entry.metadata() {
            Ok(about) if about.is_dir() => directory_mib(&entry.path())?,
            Ok(about) => about.len() as f64 / MIB,
            Err(_) => 0.0,
        };
    }
    Ok(total)
}

/// Reads `gauge` over and over while `work` runs, and gives its highest reading.
pub(crate) fn peak_while<T>(
    gauge: impl Fn() -> Result<f64> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, f64)> {
    let (working, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let mut peak = gauge()?;
            while finished.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(gauge()?);
            }
            anyhow::Ok(peak)
        });
        let result = work();
        drop(working);
        Ok((result?, reader.join().expect("reading a gauge does not panic")?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_spaces_and_brackets_does_not_shift_the_fields() {
        let stat = "42 (a) b (c) S 7 42 42 0 -1 4194560 900 0 0 0 100 20 3 4 20 0 1 0 5000";
        assert_eq!([3, 4, 14].map(|n| stat_field(stat, n)), ["S", "7", "100"].map(Some));
        assert_eq!(stat_field("", 4), None);
    }
}
