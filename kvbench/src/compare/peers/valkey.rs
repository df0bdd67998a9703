//! What Valkey is asked outside a load: how many keys it has, and to rewrite its log.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::process::Process;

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
