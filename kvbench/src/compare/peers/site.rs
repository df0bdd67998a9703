//! All that it takes to start a server, and to start it again on the same store.

use std::env;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::entrant::Entrant;
use super::slow_disk::SlowDisk;

pub(crate) struct Site {
    pub(crate) entrant: Entrant,
    /// Holds the store and the server's output.
    pub(crate) directory: TempDir,
    pub(crate) slow_disk: Option<SlowDisk>,
    /// What a client needs if the entrant has `--tokens`.
    pub(crate) token: Option<String>,
    /// What a client needs if the entrant has `--tls-cert`.
    pub(crate) certificate: Option<Vec<u8>>,
    pub(crate) max_clients: u32,
}

impl Site {
    pub(crate) fn data(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    pub(super) fn log(&self) -> PathBuf {
        self.directory.path().join("server.log")
    }
}

/// A command that no variable of the user's can tune, or point at another server.
pub(super) fn bare_command(program: &Path) -> Command {
    let mut command = Command::new(program);
    let kept = env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH");
    command.env_clear().envs(kept);
    command
}

/// Ports that were free a moment ago, for servers that cannot pick their own.
pub(super) fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}
