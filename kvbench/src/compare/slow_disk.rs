//! A slow disk, made by a library that is loaded into the server and stretches its syncs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::{find_program, output_of};

/// How long a sync takes: about one turn of a fast spinning disk, or a network volume's.
pub(super) const SYNC_TIME: Duration = Duration::from_micros(5400);

#[derive(Clone)]
pub(super) struct SlowDisk {
    library: PathBuf,
    stall_file: PathBuf,
}

impl SlowDisk {
    /// Compiles the library into `directory`.
    pub(super) fn build(directory: &Path) -> Result<Self> {
        let cc = find_program("cc").context("a slow disk needs a C compiler (apt install gcc)")?;
        let (source, library) = (directory.join("slow_sync.c"), directory.join("slow_sync.so"));
        fs::write(&source, include_str!("../../shim/slow_sync.c"))?;
        let flags = ["-O2", "-shared", "-fPIC", "-o"];
        output_of(Command::new(cc).args(flags).arg(&library).arg(&source))?;
        fs::set_permissions(&library, Permissions::from_mode(0o755))?;
        Ok(Self { library, stall_file: directory.join("stall") })
    }

    pub(super) fn put_under(&self, command: &mut Command) {
        command.env("LD_PRELOAD", &self.library);
        command.env("SLOW_SYNC_MICROS", SYNC_TIME.as_micros().to_string());
        command.env("SLOW_SYNC_STALL", &self.stall_file);
    }

    /// Holds every sync for this long.
    pub(super) fn stall(&self, time: Duration) -> Result<()> {
        fs::write(&self.stall_file, "")?;
        sleep(time);
        Ok(fs::remove_file(&self.stall_file)?)
    }
}
