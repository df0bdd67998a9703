//! A small blocking gRPC client, for tests and checks. It never repeats a call.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use h2::client::{Builder, ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use prost::Message;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
pub use tonic::{Code, Status};

use super::{PREFIX_BYTES, frame};

/// So that a stream which is not read leaves room for the others.
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;

/// One connection, which its clones share. A broken connection or a timeout gives UNAVAILABLE.
#[derive(Clone)]
pub struct Client {
    runtime: Arc<Runtime>,
    requests: SendRequest<Bytes>,
    address: String,
    timeout: Duration,
    /// Sent with each call, unless it is empty.
    pub token: String,
}

/// One call. Dropping it resets its stream.
pub struct Stream {
    client: Client,
    sending: SendStream<Bytes>,
    head: Option<ResponseFuture>,
    body: Option<RecvStream>,
    buffer: BytesMut,
}

impl Client {
    /// `timeout` is the longest that it waits for the server at any step.
    pub fn connect(address: &str, timeout: Duration) -> io::Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build()?;
        let (requests, connection) = runtime.block_on(async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            let mut builder = Builder::new();
            builder.initial_connection_window_size(CONNECTION_WINDOW_BYTES);
            builder.handshake(socket).await.map_err(io::Error::other)
        })?;
        runtime.spawn(connection);
        let (address, token) = (address.to_owned(), String::new());
        Ok(Self { runtime: Arc::new(runtime), requests, address, timeout, token })
    }

    /// `method` is such as `etcdserverpb.KV/Put`.
    pub fn call<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<R, Status> {
        let mut stream = self.open(method)?;
        stream.send_bytes(frame(request), true);
        match (stream.receive()?, stream.receive::<R>()?) {
            (Some(response), None) => Ok(response),
            _ => Err(Status::internal("the answer is not one message")),
        }
    }

    pub fn open(&self, method: &str) -> Result<Stream, Status> {
        let mut head = http::Request::post(format!("http://{}/{method}", self.address))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        if !self.token.is_empty() {
            head = head.header("token", &self.token);
        }
        let head = head.body(()).map_err(|cause| Status::invalid_argument(cause.to_string()))?;
        let mut requests = self.wait(self.requests.clone().ready())?;
        let (head, sending) = requests.send_request(head, false).map_err(broken)?;
        Ok(Stream {
            client: self.clone(),
            sending,
            head: Some(head),
            body: None,
            buffer: BytesMut::new(),
        })
    }

    fn wait<T>(&self, step: impl Future<Output = Result<T, h2::Error>>) -> Result<T, Status> {
        let done = self.runtime.block_on(async { tokio::time::timeout(self.timeout, step).await });
        done.map_err(broken)?.map_err(broken)
    }
}

impl Stream {
    pub fn send(&mut self, request: &impl Message) {
        self.send_bytes(frame(request), false);
    }

    /// If the stream has ended, [`Stream::receive`] tells why.
    pub fn send_bytes(&mut self, bytes: impl Into<Bytes>, is_last: bool) {
        let _ = self.sending.send_data(bytes.into(), is_last);
    }

    /// `None` once the call has ended well.
    pub fn receive<R: Message + Default>(&mut self) -> Result<Option<R>, Status> {
        if let Some(head) = self.head.take() {
            let (head, body) = self.client.wait(head)?.into_parts();
            if head.headers.contains_key(Status::GRPC_STATUS) {
                return outcome(Some(head.headers));
            }
            self.body = Some(body);
        }
        while let Some(body) = &mut self.body {
            if let Some([_, length @ ..]) = self.buffer.first_chunk::<PREFIX_BYTES>()
                && let length = u32::from_be_bytes(*length) as usize
                && self.buffer.len() >= PREFIX_BYTES + length
            {
                self.buffer.advance(PREFIX_BYTES);
                let message = R::decode(self.buffer.split_to(length).freeze());
                return message.map(Some).map_err(|cause| Status::internal(cause.to_string()));
            }
            let Some(data) = self.client.wait(async { body.data().await.transpose() })? else {
                return outcome(self.client.wait(body.trailers())?);
            };
            body.flow_control().release_capacity(data.len()).map_err(broken)?;
            self.buffer.extend_from_slice(&data);
        }
        Ok(None)
    }
}

fn outcome<R>(headers: Option<http::HeaderMap>) -> Result<Option<R>, Status> {
    match headers.as_ref().and_then(Status::from_header_map) {
        Some(status) if status.code() == Code::Ok => Ok(None),
        status => Err(status.unwrap_or_else(|| broken("the answer has no status"))),
    }
}

fn broken(cause: impl ToString) -> Status {
    Status::unavailable(cause.to_string())
}
