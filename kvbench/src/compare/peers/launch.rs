//! Where each kind of server is found, and the settings with which it runs.
//!
//! Valkey syncs its log before every answer, takes no snapshots besides the rewrites that bound the
//! log, and does not try to compress the random values in those. etcd, a cluster of one, and
//! PostgreSQL sync at every commit by default.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::entrant::{Entrant, Kind};
use super::postgres;
use super::site::{Site, bare_command};
use crate::process::{Process, find_program};
use crate::server;

/// The path of an entrant's server. If it is missing, the error says how to get it.
pub(crate) fn locate(entrant: &Entrant) -> Result<PathBuf> {
    let (name, cure) = match entrant.kind {
        Kind::Kv => return server::find(&entrant.program),
        Kind::Postgres => return postgres::find("pgbench").and(postgres::find("postgres")),
        Kind::Valkey => ("valkey-server", "micromamba install -c conda-forge valkey-server"),
        Kind::Etcd => ("etcd", "apt install etcd-server"),
    };
    find_program(name).with_context(|| format!("{name} is not on the PATH; get it by `{cure}`"))
}

fn command(site: &Site) -> Result<Command> {
    let program = locate(&site.entrant)?;
    let mut command = match &site.group {
        Some(group) => group.command(&program),
        None => bare_command(&program),
    };
    if let Some(disk) = &site.slow_disk {
        disk.put_under(&mut command);
    }
    Ok(command)
}

pub(super) fn spawn_ours(site: &Site) -> Result<Process> {
    let mut command = command(site)?;
    command.args(&site.entrant.flags);
    server::spawn(command, site.directory.path())
}

/// Waits until one of our servers listens.
pub(super) fn port_of(process: &mut Process) -> Result<u16> {
    let url = server::url(process)?;
    let port = url.rsplit(':').next().and_then(|port| port.parse().ok());
    port.with_context(|| format!("{url} has no port"))
}

/// Starts the server, and gives its port once it serves.
pub(super) fn launch(site: &Site) -> Result<(Process, u16)> {
    let mut command = command(site)?;
    let (port, second_port) = free_ports()?;
    let (stop_signal, ready) = match site.entrant.kind {
        Kind::Kv => {
            let mut process = spawn_ours(site)?;
            return port_of(&mut process).map(|port| (process, port));
        }
        Kind::Valkey => {
            std::fs::create_dir_all(site.data())?;
            command.arg("--dir").arg(site.data());
            command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
            command.args(["--appendonly", "yes", "--appendfsync", "always", "--save", ""]);
            command.args(["--rdbcompression", "no"]);
            (Signal::TERM, "Ready to accept connections")
        }
        Kind::Etcd => {
            let [clients, peers] = [port, second_port].map(|it| format!("http://127.0.0.1:{it}"));
            command.arg("--data-dir").arg(site.data());
            command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
            command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
            command.args(["--initial-cluster", &format!("default={peers}")]);
            // Only so that it can be filled in transactions as large as ours.
            command.args(["--max-txn-ops", "1000"]);
            (Signal::TERM, "ready to serve client requests")
        }
        Kind::Postgres => {
            postgres::unprivileged(&mut command, site).arg("-D").arg(site.data());
            command.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", ""]);
            command.args(["-N", &(site.max_clients + 16).to_string()]);
            (Signal::INT, "ready to accept connections")
        }
    };
    let log = site.directory.path().join("server.log");
    let mut process = Process::spawn(command.args(&site.entrant.flags), &log, stop_signal)?;
    process.wait_for(|process| process.output().find(ready))?;
    Ok((process, port))
}

/// Two ports that were free a moment ago, for servers that cannot pick their own.
pub(super) fn free_ports() -> Result<(u16, u16)> {
    let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    Ok((first.local_addr()?.port(), second.local_addr()?.port()))
}
