//! A limit on a server's memory, as a container sets it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::site::bare_command;

/// A new control group. Dropping it removes it, once its processes have ended.
pub(crate) struct ControlGroup(PathBuf);

impl ControlGroup {
    pub(crate) fn new(limit_mib: u64) -> Result<Self> {
        let groups = fs::read_to_string("/proc/self/cgroup")?;
        let own = |mark| groups.lines().find_map(|line| Some(Path::new(line.split_once(mark)?.1)));
        let root = Path::new("/sys/fs/cgroup");
        let (parent, limit_file, swap_file) = match own(":memory:/") {
            Some(own) => {
                (root.join("memory").join(own), "memory.limit_in_bytes", "memory.swappiness")
            }
            // In version 2 a group that has processes cannot limit its children, so make a sibling.
            None => {
                let parent = own("::/").and_then(Path::parent).unwrap_or(Path::new(""));
                (root.join(parent), "memory.max", "memory.swap.max")
            }
        };
        let group = Self(parent.join(format!("kvbench-{:08x}", fastrand::u32(..))));
        fs::create_dir(&group.0)
            .and_then(|()| fs::write(group.0.join(limit_file), (limit_mib << 20).to_string()))
            .with_context(|| format!("cannot make a control group in {parent:?}; run as root"))?;
        // A kernel without swap has no such file.
        let _ = fs::write(group.0.join(swap_file), "0");
        Ok(group)
    }

    /// A command that joins the group and then becomes `program`.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = bare_command(Path::new("/bin/sh"));
        command.args(["-c", r#"echo $$ > "$0" && exec "$@""#]);
        command.arg(self.0.join("cgroup.procs")).arg(program);
        command
    }
}

impl Drop for ControlGroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
