//! Starting `kvgroup` or `kvd` on loopback.
//!
//! The server picks its own port and prints it, so that runs at the same time cannot collide.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::Signal;

use crate::process::{Process, find_program};

/// Finds a server by its name or path.
pub(crate) fn find(name: &str) -> Result<PathBuf> {
    find_program(name).with_context(|| {
        if name.contains('/') {
            format!("{name} is not a program")
        } else {
            format!(
                "{name} is neither beside kvbench nor on the PATH; `cargo build --release` \
                 builds kvgroup and kvd"
            )
        }
    })
}

/// Starts `command` on a free port, with its store and its output inside `directory`.
pub(crate) fn spawn(mut command: Command, directory: &Path) -> Result<Process> {
    // Variables meant for the user's own server would change the defaults of this one.
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KV_"))
    {
        command.env_remove(name);
    }
    command.args(["--listen", "127.0.0.1:0", "--data"]).arg(directory.join("data"));
    Process::spawn(&mut command, &directory.join("server.log"), Signal::TERM)
}

/// Waits until the server listens, and gives its URL.
pub(crate) fn url(server: &mut Process) -> Result<String> {
    server.wait_for(|server| {
        let output = server.output();
        let mut lines = output.split_inclusive('\n');
        let address = lines.find_map(|line| line.strip_prefix("listening on ")?.strip_suffix('\n'));
        Some(format!("http://{}", address?))
    })
}
