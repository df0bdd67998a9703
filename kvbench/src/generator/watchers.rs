//! The watchers of [`Workload::Update`](super::Workload::Update), which share one gRPC connection.
//!
//! Each watches one folder, as Kubernetes has one watch for each kind of object. A server could keep
//! its writers fast by not delivering, so a run lasts until every update has reached its watcher.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use h2::{RecvStream, SendStream};

use super::grpc::{self, Message, PREFIX_BYTES, WatchResponse};
use super::http2::{Http2, receive};
use super::plan::WATCHED_FOLDERS;
use super::request::Request;
use super::run::Run;

/// Counts the events that they have received.
pub(super) struct Watchers(Rc<Cell<u64>>);

struct Watch {
    /// Kept open, since a server may end a watch whose client has finished sending.
    _sending: SendStream<Bytes>,
    receiving: RecvStream,
    buffer: BytesMut,
}

impl Watchers {
    /// Returns once the server has created every watch.
    pub(super) async fn start(run: &Rc<Run>) -> Result<Self> {
        let mut connection = Http2::start(run.endpoint.connect().await?).await?;
        let events = Rc::new(Cell::new(0));
        for number in 0..WATCHED_FOLDERS {
            let mut request = Request::default();
            run.requests.grpc(&mut request, grpc::watch(&run.plan.folder(number)));
            let (response, _sending) = connection.send(&mut request, false).await?;
            let receiving = response.await?.into_body();
            let mut watch = Watch { _sending, receiving, buffer: BytesMut::new() };
            watch.next().await?;
            let (run, events) = (run.clone(), events.clone());
            tokio::task::spawn_local(async move {
                loop {
                    match watch.next().await {
                        Ok(response) => events.update(|sum| sum + response.events.len() as u64),
                        Err(error) => break run.cut_short(format!("a watch failed: {error}")),
                    }
                }
            });
        }
        Ok(Self(events))
    }

    pub(super) async fn catch_up(&self, run: &Run) {
        while self.0.get() < run.tally.borrow().writes && !run.is_cut_short() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

impl Watch {
    async fn next(&mut self) -> Result<WatchResponse> {
        loop {
            if let Some([_, length @ ..]) = self.buffer.first_chunk::<PREFIX_BYTES>()
                && let length = u32::from_be_bytes(*length) as usize
                && self.buffer.len() >= PREFIX_BYTES + length
            {
                self.buffer.advance(PREFIX_BYTES);
                let response = WatchResponse::decode(self.buffer.split_to(length).freeze())?;
                ensure!(!response.canceled, "it was cancelled: {}", response.cancel_reason);
                return Ok(response);
            }
            let data = receive(&mut self.receiving).await?.context("the server ended it")?;
            self.buffer.extend_from_slice(&data);
        }
    }
}
