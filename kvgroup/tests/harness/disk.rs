//! A disk that misbehaves on cue, for the very binary that ships.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::eventually;

/// Each cue is a file that `disk.c`, loaded into the server, looks for.
pub struct Disk {
    cues: PathBuf,
}

impl Disk {
    pub(super) fn new(scratch: &Path) -> Self {
        let cues = scratch.join("cues");
        fs::create_dir(&cues).unwrap();
        fs::write(cues.join("disk.c"), include_str!("disk.c")).unwrap();
        let flags = ["-shared", "-fPIC", "-Wall", "-Werror", "-o", "disk.so", "disk.c", "-ldl"];
        assert!(Command::new("cc").args(flags).current_dir(&cues).status().unwrap().success());
        Self { cues }
    }

    pub(super) fn attach(&self, command: &mut Command) {
        command.env("LD_PRELOAD", self.cues.join("disk.so")).env("DISK_CUES", &self.cues);
    }

    /// Syncs of the log block from now on.
    pub fn hold(&self) {
        self.set("held", false);
        self.set("hold", true);
    }

    pub fn wait_until_held(&self) {
        eventually("a sync is held", || self.cues.join("held").exists());
    }

    /// Lets the held sync end, and holds the next.
    pub fn release_one(&self) {
        self.set("held", false);
    }

    pub fn release(&self) {
        self.set("hold", false);
    }

    /// Syncs of the log that begin from now on fail, after any hold.
    pub fn fail_syncs(&self, on: bool) {
        self.set("fail", on);
    }

    /// Writes to the log store half of their bytes, then fail.
    pub fn write_short(&self, on: bool) {
        self.set("short", on);
    }

    /// No new file can be written.
    pub fn fill(&self, on: bool) {
        self.set("full", on);
    }

    /// A snapshot's sync blocks, and [`Disk::wait_until_held`] sees that.
    pub fn hold_snapshots(&self, on: bool) {
        self.set("held", false);
        self.set("hold-snapshot", on);
    }

    /// The wall clock is two days ahead.
    pub fn set_clock_ahead(&self, on: bool) {
        self.set("ahead", on);
    }

    fn set(&self, cue: &str, on: bool) {
        let path = self.cues.join(cue);
        if on {
            fs::write(path, "").unwrap();
        } else if path.exists() {
            fs::remove_file(path).unwrap();
        }
    }
}
