//! How the servers of a trial are started, and where their stores and their archive lie.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use kvctl::Client;

use super::args::{Args, Fault};
use crate::process::Process;
use crate::server;

/// A request to a paused server waits for a whole takeover.
const TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Servers<'a> {
    pub(super) args: &'a Args,
    pub(super) program: &'a Path,
    pub(super) directory: &'a Path,
    /// The first server begins the archive, and the others may restore from it.
    pub(super) has_started: AtomicBool,
}

/// A server that listens.
#[derive(Clone)]
pub(super) struct Serving {
    pub(super) client: Client,
    pub(super) etcd: kv::wire::etcd::client::Client,
    pub(super) started_ns: i64,
}

impl Servers<'_> {
    pub(super) fn spawn(&self, side: usize) -> Result<Process> {
        let mut command = Command::new(self.program);
        if let Some(archive) = self.archive() {
            command.arg("--archive").arg(archive);
            if self.has_started.swap(true, Relaxed) {
                let is_pair = self.args.fault == Fault::Failover;
                command.arg(if is_pair { "--standby" } else { "--archive-restore" });
            }
        }
        command.args(&self.args.server_flags);
        fs::create_dir_all(self.home(side))?;
        server::spawn(command, &self.home(side))
    }

    /// Waits until the server listens, and connects in both protocols.
    pub(super) fn clients_of(
        server: &mut Process,
    ) -> Result<(Client, kv::wire::etcd::client::Client)> {
        let url = server::url(server)?;
        let etcd =
            kv::wire::etcd::client::Client::connect(url.trim_start_matches("http://"), TIMEOUT)?;
        Ok((Client::builder(url).retries(false).timeout(TIMEOUT).build()?, etcd))
    }

    /// Removes the store on this side, if the fault is one after which the archive must do.
    pub(super) fn lose_disk_if_asked(&self, side: usize) -> Result<()> {
        let data = self.home(side).join("data");
        if self.args.fault != Fault::Kill && data.exists() {
            fs::remove_dir_all(&data)
                .with_context(|| format!("cannot remove {}", data.display()))?;
        }
        Ok(())
    }

    /// Below the user's URL it has the trial's random name, so that no other is ever taken over.
    fn archive(&self) -> Option<PathBuf> {
        match &self.args.archive {
            Some(url) => Some(Path::new(url).join(self.directory.file_name()?)),
            None => (self.args.fault != Fault::Kill).then(|| self.directory.join("archive")),
        }
    }

    fn home(&self, side: usize) -> PathBuf {
        if side == 0 { self.directory.into() } else { self.directory.join("second") }
    }
}
