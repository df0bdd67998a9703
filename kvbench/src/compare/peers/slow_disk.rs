//! A slow disk, made by a library that is loaded into the server and stretches its syncs.
//!
//! `LD_PRELOAD` needs neither root nor a device. It cannot reach a program that makes its system
//! calls without libc, as etcd does.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::{find_program, output_of};

#[derive(Clone)]
pub(crate) struct SlowDisk {
    pub(crate) sync_time: Duration,
    /// Added to each request to an archive in a directory.
    pub(crate) request_time: Duration,
    library: PathBuf,
}

impl SlowDisk {
    /// Compiles the library into `directory`, unless it is there.
    pub(crate) fn build(directory: &Path, sync_time: Duration) -> Result<Self> {
        let (source, library) = (directory.join("slow_sync.c"), directory.join("slow_sync.so"));
        if !library.exists() {
            let cc = find_program("cc").context("a slow disk needs cc (apt install gcc)")?;
            fs::write(&source, include_str!("../../../shim/slow_sync.c"))?;
            let flags = ["-O2", "-shared", "-fPIC", "-o"];
            output_of(Command::new(cc).args(flags).arg(&library).arg(&source))?;
            fs::set_permissions(&library, Permissions::from_mode(0o755))?;
        }
        Ok(Self { sync_time, request_time: Duration::ZERO, library })
    }

    pub(super) fn put_under(&self, command: &mut Command) {
        command.env("LD_PRELOAD", &self.library);
        command.env("SLOW_SYNC_MICROS", self.sync_time.as_micros().to_string());
        command.env("SLOW_ARCHIVE_MICROS", self.request_time.as_micros().to_string());
    }
}
