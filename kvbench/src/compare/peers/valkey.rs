//! Valkey, syncing its log before every answer.
//!
//! It takes no snapshots besides the rewrites that bound its log, and does not try to compress the
//! random values in those.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;

use super::site::{Site, free_ports};
use crate::process::{Process, find_program};

pub(super) fn find() -> Result<PathBuf> {
    find_program("valkey-server").context(
        "valkey-server is not on the PATH; get it by \
         `micromamba install -c conda-forge valkey-server`",
    )
}

pub(super) fn launch(mut command: Command, site: &Site) -> Result<(Process, u16)> {
    let [port] = free_ports()?;
    std::fs::create_dir_all(site.data())?;
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--dir"]).arg(site.data());
    command.args(["--appendonly", "yes", "--appendfsync", "always", "--save", ""]);
    command.args(["--rdbcompression", "no"]);
    let mut process = Process::spawn(command.args(&site.entrant.flags), &site.log(), Signal::TERM)?;
    process.wait_for(|process| process.output().find("Ready to accept connections"))?;
    Ok((process, port))
}

pub(super) fn count_keys(port: u16) -> Result<u64> {
    Ok(ask(port, "DBSIZE")?.parse()?)
}

pub(super) fn rewrite_log(process: &mut Process, port: u16) -> Result<()> {
    let idle = |_: &Process| {
        let info = ask(port, "INFO persistence").ok()?;
        info.find("aof_rewrite_in_progress:0").and(info.find("aof_rewrite_scheduled:0"))
    };
    process.wait_for(idle)?;
    ask(port, "BGREWRITEAOF")?;
    process.wait_for(idle).map(drop)
}

/// Sends one command whose answer is a number or a string.
fn ask(port: u16, command: &str) -> Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    stream.write_all(format!("{command}\r\n").as_bytes())?;
    let (mut reader, mut line) = (BufReader::new(stream), String::new());
    reader.read_line(&mut line)?;
    match line.trim_end().split_at_checked(1) {
        Some(("+" | ":", answer)) => Ok(answer.to_owned()),
        Some(("$", length)) => Ok(std::io::read_to_string(reader.take(length.parse()?))?),
        _ => bail!("Valkey answered {command} with {line:?}"),
    }
}
