//! PostgreSQL's programs, and the cluster and the login that they need.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::geteuid;

use super::site::{Site, bare_command};
use crate::process::{find_program, output_of};

/// The user and group that the server runs as in place of root, which it refuses.
const NOBODY: u32 = 65534;
const USER: &str = "kvbench";

/// Finds one of its programs, some of which Debian keeps off the `PATH`.
pub(super) fn find(program: &str) -> Result<PathBuf> {
    let in_bindir = || {
        let bindir = output_of(Command::new(find_program("pg_config")?).arg("--bindir")).ok()?;
        find_program(&format!("{}/{program}", bindir.trim()))
    };
    find_program(program).or_else(in_bindir).with_context(|| {
        format!("{program} is not on the PATH; get it by `apt install postgresql`")
    })
}

/// Makes an empty cluster. It has a password, since its superuser can run commands.
pub(super) fn create(site: &Site) -> Result<()> {
    let mut random = fastrand::Rng::new();
    let password: String = (0..24).map(|_| random.alphanumeric()).collect();
    fs::write(password_file(site), password)?;
    fs::set_permissions(&site.directory, Permissions::from_mode(0o700))?;
    if geteuid().is_root() {
        for path in [site.directory.path(), &password_file(site)] {
            chown(path, Some(NOBODY), Some(NOBODY))?;
        }
    }
    let mut initdb = bare_command(&find("initdb")?);
    initdb.args(["--no-locale", "--auth=md5", "--username", USER, "--pwfile"]);
    initdb.arg(password_file(site)).arg(site.data());
    output_of(unprivileged(&mut initdb, site)).map(drop)
}

/// `psql` or `pgbench`, set to connect to the server of `site`.
pub(super) fn client(program: &str, site: &Site, port: u16) -> Result<Command> {
    let mut command = bare_command(&find(program)?);
    command.envs([("PGHOST", "127.0.0.1"), ("PGUSER", USER), ("PGDATABASE", "postgres")]);
    command.env("PGPORT", port.to_string());
    command.env("PGPASSWORD", fs::read_to_string(password_file(site))?);
    Ok(command)
}

fn password_file(site: &Site) -> PathBuf {
    site.directory.path().join("password")
}

pub(super) fn unprivileged<'a>(command: &'a mut Command, site: &Site) -> &'a mut Command {
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(&site.directory)
}
