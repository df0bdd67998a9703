//! An HTTP/2 connection that several clients share, for gRPC and for our own API.
//!
//! A task drives the connection. It runs after the clients that were woken together, so their
//! requests leave in one write.

use std::io;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use h2::client::{Builder, ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use http::HeaderMap;

use super::answer::{Answer, number};
use super::endpoint::Stream;
use super::request::Request;

/// So large that flow control never holds the server back.
const WINDOW_BYTES: u32 = 64 << 20;

#[derive(Clone)]
pub(super) struct Http2(SendRequest<Bytes>);

impl Http2 {
    pub(super) async fn start(stream: Box<dyn Stream>) -> io::Result<Self> {
        let mut builder = Builder::new();
        builder.initial_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
        let (requests, connection) = builder.handshake(stream).await.map_err(io::Error::other)?;
        tokio::task::spawn_local(connection);
        Ok(Self(requests))
    }

    /// Sends a request, and reads its whole answer. A gRPC status other than OK is an error.
    pub(super) async fn exchange(&mut self, request: &mut Request) -> Result<Answer> {
        let (response, _sending) = self.send(request, true).await?;
        let (head, mut receiving) = response.await?.into_parts();
        let mut body = Vec::new();
        while let Some(data) = receive(&mut receiving).await? {
            body.extend_from_slice(&data);
        }
        check_grpc_status(receiving.trailers().await?.as_ref().unwrap_or(&head.headers))?;
        let version = head.headers.get(http::header::ETAG).and_then(|tag| number(tag.as_bytes()));
        Ok(Answer { status: head.status.as_u16(), version, last: false, body })
    }

    pub(super) async fn send(
        &mut self,
        request: &mut Request,
        is_last: bool,
    ) -> Result<(ResponseFuture, SendStream<Bytes>)> {
        let head = request.head.take().context("the request is not HTTP/2")??;
        std::future::poll_fn(|context| self.0.poll_ready(context)).await?;
        let (response, mut sending) = self.0.send_request(head, false)?;
        sending.send_data(std::mem::take(&mut request.bytes).into(), is_last)?;
        Ok((response, sending))
    }
}

/// The next part of a body.
pub(super) async fn receive(body: &mut RecvStream) -> Result<Option<Bytes>> {
    let Some(data) = body.data().await.transpose()? else { return Ok(None) };
    body.flow_control().release_capacity(data.len())?;
    Ok(Some(data))
}

fn check_grpc_status(headers: &HeaderMap) -> Result<()> {
    match headers.get("grpc-status") {
        Some(code) if code != "0" => {
            let message = headers.get("grpc-message").map_or(&[][..], |it| it.as_bytes());
            bail!("gRPC status {}: {}", code.as_bytes().escape_ascii(), message.escape_ascii())
        }
        _ => Ok(()),
    }
}
