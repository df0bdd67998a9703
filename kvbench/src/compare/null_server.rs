//! An HTTP server that does nothing, to find the most that the client and loopback can do.
//!
//! A rate well under this one is the limit of the server that was measured, and not of the client.

use std::io;
use std::thread;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use crate::generator::{Endpoint, Plan, Tally, run_together};

/// Passes for the answer to a put, a get, an append and a transaction.
const ANSWER: &[u8] =
    b"HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length: 13\r\n\r\n{\"version\":1}";

/// Runs the plans at once against a null server on a thread of its own.
pub(super) fn run(plans: &[Plan]) -> Result<Vec<Tally>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let endpoint = Endpoint::new(&listener.local_addr()?.to_string(), None, None)?;
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    let (_running, stopped) = oneshot::channel::<()>();
    thread::spawn(move || runtime.block_on(stopped));
    run_together(plans, &endpoint, None)?.into_iter().map(Tally::flawless).collect()
}

async fn serve(mut stream: TcpStream) -> io::Result<()> {
    let mut request = Vec::with_capacity(4096);
    while stream.read_buf(&mut request).await? > 0 {
        if length(&request) == Some(request.len()) {
            request.clear();
            stream.write_all(ANSWER).await?;
        }
    }
    Ok(())
}

/// The length of a whole request, once its head has arrived.
fn length(bytes: &[u8]) -> Option<usize> {
    let mut headers = [httparse::EMPTY_HEADER; 4];
    let mut head = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head_bytes) = head.parse(bytes).ok()? else { return None };
    let Some(body) = head.headers.iter().find(|header| header.name == "Content-Length") else {
        return Some(head_bytes);
    };
    Some(head_bytes + str::from_utf8(body.value).ok()?.parse::<usize>().ok()?)
}
