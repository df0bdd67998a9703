//! Thousands of watches and downloads, as bare sockets.
//!
//! Their bytes are searched but never parsed, so that reading them takes little from the server.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;

use crate::compare::peers::Peer;

const PATIENCE: Duration = Duration::from_secs(30);

/// Sends a GET on a new connection, and reads nothing.
pub(super) fn request(peer: &Peer, target: &str) -> Result<TcpStream> {
    send(peer, &get(target, ""))
}

/// Sends any request on a new connection, and reads nothing. `headers` are whole lines.
pub(super) fn begin(peer: &Peer, line: &str, headers: &str, body: &str) -> Result<TcpStream> {
    let head = format!("{line} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n{headers}");
    send(peer, &format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()))
}

/// Reads the whole answer of a request from [`begin`], and gives its status.
pub(super) fn finish(stream: TcpStream) -> Result<u16> {
    let status = status(&stream)?;
    io::copy(&mut BufReader::with_capacity(1 << 16, stream), &mut io::sink())?;
    Ok(status)
}

/// Pipelines `count` GETs on a new connection, and reads the answers as fast as they come. The
/// first must have the status `expected`.
pub(super) fn pipeline(
    peer: &Peer,
    target: &str,
    headers: &str,
    count: usize,
    expected: u16,
) -> Result<()> {
    let last = get(target, &format!("{headers}Connection: close\r\n"));
    let stream = send(peer, &(get(target, headers).repeat(count - 1) + &last))?;
    let status = status(&stream)?;
    ensure!(status == expected, "{target} was answered with {status}");
    io::copy(&mut BufReader::with_capacity(1 << 20, stream), &mut io::sink())?;
    Ok(())
}

fn get(target: &str, headers: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}\r\n")
}

fn send(peer: &Peer, requests: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", peer.port))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(requests.as_bytes())?;
    Ok(stream)
}

/// Reads no more of an answer than its status.
pub(super) fn status(mut stream: &TcpStream) -> Result<u16> {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start)?;
    Ok(str::from_utf8(&start["HTTP/1.1 ".len()..])?.parse()?)
}

/// Opens a watch, and returns once the server has accepted it.
pub(super) fn watch(peer: &Peer, query: &str) -> Result<TcpStream> {
    let stream = request(peer, &format!("/v1/watch{query}"))?;
    let status = status(&stream)?;
    ensure!(status == 200, "a watch was refused with {status}");
    Ok(stream)
}

/// Reads all streams at once until each has shown `text`. Gives how many ended first, or had not
/// within `limit`.
pub(super) fn read_until(
    streams: Vec<TcpStream>,
    text: &'static str,
    limit: Duration,
) -> Result<usize> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut readers = JoinSet::new();
        for stream in streams {
            readers.spawn(tokio::time::timeout(limit, find(stream, text)));
        }
        let ends = readers.join_all().await;
        Ok(ends.iter().filter(|end| !matches!(end, Ok(Ok(_)))).count())
    })
}

/// Gives the stream back, since closing it would disturb the server while it serves the rest.
async fn find(stream: TcpStream, text: &str) -> io::Result<tokio::net::TcpStream> {
    stream.set_nonblocking(true)?;
    let mut stream = tokio::net::TcpStream::from_std(stream)?;
    let mut bytes = Vec::with_capacity(16 << 10);
    while stream.read_buf(&mut bytes).await? > 0 {
        if memchr::memmem::find(&bytes, text.as_bytes()).is_some() {
            return Ok(stream);
        }
        // The text may lie across two reads.
        bytes.drain(..bytes.len().saturating_sub(text.len()));
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
