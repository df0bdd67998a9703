//! What a server uses: CPU time, memory and disk.

use std::fs;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

const MIB: f64 = (1 << 20) as f64;
const SAMPLE_EVERY: Duration = Duration::from_millis(20);

/// The CPU time, user and system, of a process and of its children, running or ended.
pub(super) fn cpu_time(process: u32) -> Result<Duration> {
    let mut ticks = 0;
    for entry in fs::read_dir("/proc")?.flatten() {
        let Ok(id) = entry.file_name().to_string_lossy().parse::<u32>() else { continue };
        // A process may end while the list is read.
        let stat = fs::read_to_string(entry.path().join("stat")).unwrap_or_default();
        if let Some((parent, used)) = parent_and_ticks(&stat)
            && (id == process || parent == process)
        {
            ticks += used;
        }
    }
    Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

fn parent_and_ticks(stat: &str) -> Option<(u32, u64)> {
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let ticks = fields.get(11..15)?.iter().map(|field| field.parse::<u64>().ok());
    Some((fields[1].parse().ok()?, ticks.sum::<Option<u64>>()?))
}

pub(super) fn resident_mib(process: u32) -> Result<f64> {
    let statm = fs::read_to_string(format!("/proc/{process}/statm"))?;
    let pages: f64 = statm.split(' ').nth(1).context("statm is cut short")?.parse()?;
    Ok(pages * rustix::param::page_size() as f64 / MIB)
}

/// The size of the files under `directory`, any of which may vanish meanwhile.
pub(super) fn directory_mib(directory: &Path) -> Result<f64> {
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

/// The readings of a gauge, each with its time from the start.
pub(super) struct Readings(pub(super) Vec<(Duration, f64)>);

impl Readings {
    pub(super) fn peak(&self) -> f64 {
        self.0.iter().map(|&(_, value)| value).fold(0.0, f64::max)
    }
}

/// Reads `gauge` over and over while `work` runs.
pub(super) fn read_while<T>(
    gauge: impl Fn() -> Result<f64> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Readings)> {
    let (working, finished) = mpsc::channel::<()>();
    let start = Instant::now();
    thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let mut readings = vec![(Duration::ZERO, gauge()?)];
            while finished.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                readings.push((start.elapsed(), gauge()?));
            }
            anyhow::Ok(Readings(readings))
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
        assert_eq!(parent_and_ticks(stat), Some((7, 127)));
        assert_eq!(parent_and_ticks(""), None);
    }
}
