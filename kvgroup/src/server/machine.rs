//! What the machine, or the container, lets the process use: cores, descriptors and memory.
//!
//! A control group's limit binds every group below it, so the whole path to the root is read. A
//! container cannot see the groups above its own, but version 1 reports their limit in `memory.stat`.
//! `memory.high` counts as a limit too: past it the kernel does not kill, but it throttles a process
//! that has nothing to swap out nearly to a halt.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Descriptors for the store, the files of two backups, and connections that are being refused.
const RESERVED_DESCRIPTORS: u64 = 256;
/// For a system that does not tell.
const ASSUMED_MEMORY_BYTES: u64 = 8 << 30;
/// Each network thread caches freed memory, and may be decoding a body or encoding an answer. A
/// small container on a large host has many cores, and no room for that many.
const MEMORY_BYTES_PER_THREAD: u64 = 256 << 20;

/// One core is the committer's. Threads that competed for it would delay every write.
pub(super) fn network_threads() -> usize {
    threads_for(std::thread::available_parallelism().map_or(1, usize::from), memory_bytes())
}

fn threads_for(cores: usize, memory_bytes: u64) -> usize {
    (cores - 1).min((memory_bytes / MEMORY_BYTES_PER_THREAD) as usize).max(1)
}

/// How many of the `wanted` connections the descriptor limit allows, once raised as far as needed.
pub(super) fn connections(wanted: u64) -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = (wanted + RESERVED_DESCRIPTORS).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < needed) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(needed), maximum });
    }
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    wanted.min(limit.saturating_sub(RESERVED_DESCRIPTORS).max(limit / 4))
}

/// The memory of the machine, or the tightest limit of the control groups around the process.
pub(super) fn memory_bytes() -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let installed = installed_memory_bytes().unwrap_or(ASSUMED_MEMORY_BYTES);
    group_limit(&groups, Path::new("/sys/fs/cgroup"))
        .map_or(installed, |limit| limit.min(installed))
}

fn installed_memory_bytes() -> Option<u64> {
    if let Ok(report) = fs::read_to_string("/proc/meminfo") {
        let kib = report.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
        return Some(kib.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024);
    }
    let report = Command::new("sysctl").args(["-n", "hw.memsize"]).output().ok()?;
    str::from_utf8(&report.stdout).ok()?.trim().parse().ok()
}

fn group_limit(groups: &str, root: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (tree, files) = match controllers {
            "" => (root.to_owned(), &["memory.max", "memory.high"][..]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (root.join("memory"), &["memory.limit_in_bytes", "memory.stat"][..])
            }
            _ => return None,
        };
        let groups = Path::new(group).ancestors().map(|group| tree.join(group));
        let files = groups.flat_map(|group| files.iter().map(move |file| group.join(file)));
        files.filter_map(|file| limit_in(&fs::read_to_string(file).ok()?)).min()
    };
    groups.lines().filter_map(limit_of).min()
}

/// The limit in a file that holds only that, or in a `memory.stat`.
fn limit_in(text: &str) -> Option<u64> {
    let inherited = text.lines().find_map(|line| line.strip_prefix("hierarchical_memory_limit "));
    inherited.unwrap_or(text).trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_of_any_enclosing_group_counts() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("slice/service")).unwrap();
        for (group, limit) in [("", "9000\n"), ("slice", "5000\n"), ("slice/service", "max\n")] {
            fs::write(root.path().join(group).join("memory.max"), limit).unwrap();
        }
        assert_eq!(group_limit("0::/slice/service\n", root.path()), Some(5000));
        assert_eq!(group_limit("0::/\n", root.path()), Some(9000));
        assert_eq!(group_limit("3:cpu:/slice\n", root.path()), None);

        fs::write(root.path().join("slice/service/memory.high"), "4000\n").unwrap();
        assert_eq!(group_limit("0::/slice/service\n", root.path()), Some(4000));
        // In a version 1 container, the group that is named is mounted as the root.
        fs::create_dir(root.path().join("memory")).unwrap();
        fs::write(root.path().join("memory/memory.limit_in_bytes"), "3000\n").unwrap();
        assert_eq!(group_limit("4:memory:/docker/1\n", root.path()), Some(3000));
        let stat = "cache 0\nhierarchical_memory_limit 2000\nhierarchical_memsw_limit 9000\n";
        fs::write(root.path().join("memory/memory.stat"), stat).unwrap();
        assert_eq!(group_limit("4:memory:/ecs/task/1\n", root.path()), Some(2000));
    }

    #[test]
    fn a_small_container_on_a_large_host_gets_few_threads() {
        for (cores, memory_mib, threads) in [(64, 64, 1), (64, 1024, 4), (8, 8192, 7), (1, 8192, 1)]
        {
            assert_eq!(threads_for(cores, memory_mib << 20), threads);
        }
    }
}
