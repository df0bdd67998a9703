//! etcd, as a cluster of one.
//!
//! The load reaches it through its JSON gateway, which costs it more than gRPC would.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::site::{Site, free_ports};
use crate::process::{Process, find_program};

pub(super) fn find() -> Result<PathBuf> {
    find_program("etcd").context("etcd is not on the PATH; get it by `apt install etcd-server`")
}

pub(super) fn launch(mut command: Command, site: &Site) -> Result<(Process, u16)> {
    let ports = free_ports()?;
    let [clients, peers] = ports.map(|port| format!("http://127.0.0.1:{port}"));
    command.arg("--data-dir").arg(site.data());
    command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
    command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
    command.args(["--initial-cluster", &format!("default={peers}")]);
    // Only so that it can be filled in transactions as large as ours.
    command.args(["--max-txn-ops", "1000"]);
    let mut process = Process::spawn(command.args(&site.entrant.flags), &site.log(), Signal::TERM)?;
    process.wait_for(|process| process.output().find("ready to serve client requests"))?;
    Ok((process, ports[0]))
}
