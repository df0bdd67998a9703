//! Receiving requests, within the limits on size, memory and time.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use kv::wire::etcd::{Message, PREFIX_BYTES};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use super::call::Call;
use super::errors::TOO_LARGE;
use super::{Format, txn_size};
use crate::service::{Charge, MIN_BODY_BYTES_PER_SECOND};

/// The most that a request without values may have. That is many times two keys.
const SMALL_BYTES: usize = 16 << 10;
/// About what a compare or an op takes once it is decoded and translated, with its result.
const DECODED_ITEM_BYTES: usize = 1 << 10;

/// What a request may carry.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Size {
    Small,
    Value,
    Txn,
}

pub(super) trait Request: Message + Default + DeserializeOwned + 'static {}

impl<M: Message + Default + DeserializeOwned + 'static> Request for M {}

impl Call {
    /// Reads the one request of a call, which stays charged to the budget until its write is answered.
    pub(super) async fn receive<M: Request>(
        &mut self,
        body: Body,
        size: Size,
    ) -> Result<M, Status> {
        let (service, format) = (self.session.service, self.format);
        let max_bytes = match size {
            Size::Small => SMALL_BYTES,
            _ => SMALL_BYTES
                .saturating_add((service.limits.max_value_bytes as usize).saturating_mul(2)),
        };
        let mut charge = service.budget.admit_body(0)?;
        let mut bytes = Bytes::from(self.read(body, max_bytes, &mut charge).await?);
        if format == Format::Grpc {
            if framed_length(&bytes, max_bytes)? != Some(bytes.len()) {
                return Err(Status::invalid_argument("the call takes exactly one whole message"));
            }
            bytes.advance(PREFIX_BYTES);
        }
        self.request_bytes = bytes.len();
        let decode = move || {
            let items = if size == Size::Txn { txn_size::count_items(format, &bytes)? } else { 0 };
            if items > 0 {
                service.budget.grow_body(&mut charge, (items * DECODED_ITEM_BYTES) as u64)?;
            }
            Ok::<_, Status>((decode(format, bytes)?, charge))
        };
        let (request, charge) = service.pacer.offload(self.request_bytes, decode).await?;
        self.request_charge = Some(charge);
        Ok(request)
    }

    /// Copies a whole body. Without the copy, a queued write would keep the read buffer alive.
    async fn read(
        &self,
        mut body: Body,
        max_bytes: usize,
        charge: &mut Charge,
    ) -> Result<Vec<u8>, Status> {
        let (mut whole, mut waiting_since) = (Vec::new(), None);
        let mut end = body.size_hint().exact().map(|declared| declared as usize);
        loop {
            if end.unwrap_or(0).max(whole.len()) > PREFIX_BYTES + max_bytes {
                return Err(TOO_LARGE.into());
            }
            let data = match next_data(&mut body).now_or_never() {
                Some(data) => data,
                None => {
                    let now = Instant::now();
                    let earned = whole.len() as f64 / MIN_BODY_BYTES_PER_SECOND;
                    let due = *waiting_since.get_or_insert(now) + Duration::from_secs_f64(earned);
                    let deadline = now.min(due) + self.api.stall_timeout;
                    let data = Box::pin(timeout_at(deadline, next_data(&mut body))).await;
                    data.map_err(|_| Status::invalid_argument("the request stalled"))?
                }
            };
            let Some(data) = data? else { return Ok(whole) };
            if self.format == Format::Grpc && whole.is_empty() {
                end = framed_length(&data, max_bytes)?;
            }
            // A small request is part of what a stream costs, so reads go on while writes fill the budget.
            if max_bytes > SMALL_BYTES {
                self.session.service.budget.grow_body(charge, data.len() as u64)?;
            }
            let length = whole.len() + data.len();
            if length > whole.capacity() {
                // Room doubles, so that little is allocated ahead of the charge, but not past the end.
                let room = (2 * length).min(end.unwrap_or(max_bytes)).max(length);
                whole.reserve_exact(room - whole.len());
            }
            whole.extend_from_slice(&data);
            if body.is_end_stream() && whole.len() <= max_bytes {
                return Ok(whole);
            }
        }
    }
}

/// A stream of small requests.
pub(super) struct Requests {
    body: Body,
    format: Format,
    buffer: BytesMut,
}

impl Requests {
    pub(super) fn new(body: Body, format: Format) -> Self {
        Self { body, format, buffer: BytesMut::new() }
    }

    /// `None` once the client has sent its last. Dropping the future loses nothing.
    pub(super) async fn next<M: Request>(&mut self) -> Result<Option<M>, Status> {
        loop {
            if let Some(bytes) = self.split_off_message()? {
                return decode(self.format, bytes).map(Some);
            }
            match next_data(&mut self.body).await? {
                Some(data) => self.buffer.extend_from_slice(&data),
                None if self.buffer.is_empty() => return Ok(None),
                None => return Err(Status::invalid_argument("the stream ends inside a message")),
            }
        }
    }

    fn split_off_message(&mut self) -> Result<Option<Bytes>, Status> {
        let (start, end) = match self.format {
            Format::Grpc => (PREFIX_BYTES, framed_length(&self.buffer, SMALL_BYTES)?),
            Format::Json => {
                self.buffer.advance(self.buffer.len() - self.buffer.trim_ascii_start().len());
                (0, json_length(&self.buffer)?)
            }
        };
        let Some(end) = end.filter(|end| *end <= self.buffer.len()) else { return Ok(None) };
        // A copy, or a watch would keep the whole buffer alive through its key.
        let message = Bytes::copy_from_slice(&self.buffer[start..end]);
        self.buffer.advance(end);
        Ok(Some(message))
    }
}

async fn next_data(body: &mut Body) -> Result<Option<Bytes>, Status> {
    let frame = poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await.transpose();
    let broken = |cause| Status::invalid_argument(format!("the request broke off: {cause}"));
    // Only trailers, which end a body, have no data.
    Ok(frame.map_err(broken)?.and_then(|frame| frame.into_data().ok()))
}

/// The length of the gRPC message that `bytes` start with, prefix included, once that has arrived.
fn framed_length(bytes: &[u8], max_bytes: usize) -> Result<Option<usize>, Status> {
    let Some([is_compressed, length @ ..]) = bytes.first_chunk::<PREFIX_BYTES>() else {
        return Ok(None);
    };
    match (is_compressed, u32::from_be_bytes(*length) as usize) {
        (1.., _) => Err(Status::unimplemented("kvgroup takes no compressed messages")),
        (0, length) if length > max_bytes => Err(TOO_LARGE.into()),
        (0, length) => Ok(Some(PREFIX_BYTES + length)),
    }
}

/// The length of the JSON value that `bytes` start with, once all of it has arrived.
fn json_length(bytes: &[u8]) -> Result<Option<usize>, Status> {
    let start = &bytes[..bytes.len().min(SMALL_BYTES)];
    let mut values =
        serde_json::Deserializer::from_slice(start).into_iter::<serde::de::IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => Ok(Some(values.byte_offset())),
        // The parser also faults a number that is only cut off, such as `-`.
        Some(Err(error)) if !error.is_eof() && !ends_inside_number(start) => Err(malformed(error)),
        _ if start.len() == SMALL_BYTES => Err(TOO_LARGE.into()),
        _ => Ok(None),
    }
}

fn ends_inside_number(bytes: &[u8]) -> bool {
    matches!(bytes.last(), Some(b'-' | b'+' | b'.' | b'e' | b'E'))
}

fn decode<M: Request>(format: Format, bytes: Bytes) -> Result<M, Status> {
    match format {
        Format::Grpc => M::decode(bytes).map_err(malformed),
        Format::Json if bytes.trim_ascii().is_empty() => Ok(M::default()),
        Format::Json => serde_json::from_slice(&bytes).map_err(malformed),
    }
}

pub(super) fn malformed(cause: impl ToString) -> Status {
    Status::invalid_argument(format!("the request is malformed: {:.600}", cause.to_string()))
}
