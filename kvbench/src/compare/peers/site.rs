//! All that it takes to start a server, and to start it again on the same store.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::control_group::ControlGroup;
use super::entrant::Entrant;
use super::slow_disk::SlowDisk;

pub(crate) struct Site {
    pub(crate) entrant: Entrant,
    /// Holds the store and the server's output.
    pub(crate) directory: TempDir,
    pub(crate) slow_disk: Option<SlowDisk>,
    pub(crate) group: Option<ControlGroup>,
    /// What a client needs if the entrant has `--tokens`.
    pub(crate) token: Option<String>,
    pub(crate) max_clients: u32,
}

impl Site {
    pub(crate) fn data(&self) -> PathBuf {
        self.directory.path().join("data")
    }
}

/// A command that no variable of the user's can tune, or point at another server.
pub(super) fn bare_command(program: &Path) -> Command {
    let mut command = Command::new(program);
    let kept = env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH");
    command.env_clear().envs(kept);
    command
}
