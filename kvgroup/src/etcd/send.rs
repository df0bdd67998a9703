//! Sending answers, streams and errors, as gRPC or as JSON.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use kv::wire::etcd::Message;
use serde::Serialize;
use serde_json::json;
use tonic::Status;

use super::Format;
use super::call::Call;
use super::errors::http_status;
use crate::service::FREE_ANSWER_BYTES;

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
/// No gRPC library takes a longer message.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

pub(super) trait Reply: Message + Serialize + 'static {}

impl<M: Message + Serialize + 'static> Reply for M {}

/// What a verb returns.
pub(super) trait Answer {
    async fn send(self, call: Call) -> Result<Body, Status>;
}

impl<M: Reply> Answer for M {
    async fn send(self, mut call: Call) -> Result<Body, Status> {
        let bytes = call.encode(self, false).await?;
        Ok(call.format.body(stream::iter([bytes])))
    }
}

/// A stream of answers. It is asked for the next only when the client has taken the last.
pub(super) trait Replies: Send + 'static {
    type Reply: Reply;

    /// `None` and an error both end the stream.
    fn next(
        &mut self,
        call: &mut Call,
    ) -> impl Future<Output = Result<Option<Self::Reply>, Status>> + Send;
}

impl Call {
    pub(super) fn stream(self, replies: impl Replies) -> Body {
        let frames = stream::unfold(Some((self, replies)), async |state| {
            let (mut call, mut replies) = state?;
            let (session, format) = (call.session, call.format);
            let next = session.while_owner(async {
                let Some(reply) = replies.next(&mut call).await? else { return Ok(None) };
                call.encode(reply, true).await.map(Some)
            });
            Some(match next.await.unwrap_or_else(|not_owner| Err(not_owner.into())) {
                Ok(Some(bytes)) => (Frame::data(bytes), Some((call, replies))),
                Ok(None) if format == Format::Grpc => (succeeded(), None),
                Ok(None) => return None,
                Err(status) => (format.failed(&status), None),
            })
        });
        Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))
    }

    /// The answer may be that of a write, and owed. So it waits for room rather than be refused.
    async fn encode(&mut self, message: impl Reply, is_streamed: bool) -> Result<Bytes, Status> {
        let (service, format, length) = (self.session.service, self.format, message.encoded_len());
        check_length(length)?;
        let mut room = self.room.take().filter(|room| room.bytes > 0);
        if room.is_none() && length > FREE_ANSWER_BYTES {
            room = Some(Box::pin(service.budget.admit_owed_answer(length)).await);
        }
        let encode = move || {
            let _room = room;
            service.budget.hold(match (format, is_streamed) {
                (Format::Grpc, _) => kv::wire::etcd::frame(&message),
                (Format::Json, false) => json(&message),
                (Format::Json, true) => [&b"{\"result\":"[..], &json(&message), b"}\n"].concat(),
            })
        };
        Ok(service.pacer.offload(length, encode).await)
    }
}

pub(super) fn check_length(length: usize) -> Result<u32, Status> {
    match length {
        ..=MAX_MESSAGE_BYTES => Ok(length as u32),
        _ => Err(Status::resource_exhausted("the answer is over 2 GiB; ask for fewer keys")),
    }
}

pub(super) fn json(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("a message has only text for names")
}

fn succeeded() -> Frame<Bytes> {
    Frame::trailers(HeaderMap::from_iter([(GRPC_STATUS, HeaderValue::from_static("0"))]))
}

impl Format {
    pub(super) fn response(self, body: Body) -> Response {
        let mut response = Response::new(body);
        let content_type = match self {
            Self::Grpc => const { HeaderValue::from_static("application/grpc") },
            Self::Json => const { HeaderValue::from_static("application/json") },
        };
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        response
    }

    /// The body of a call that has succeeded.
    pub(super) fn body(self, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Body {
        let frames =
            chunks.map(Frame::data).chain(stream::iter((self == Self::Grpc).then(succeeded)));
        Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))
    }

    pub(super) fn refusal(self, status: &Status) -> Response {
        if self == Self::Grpc {
            return status.clone().into_http();
        }
        let (text, code) = (status.message(), status.code() as i32);
        let error = json!({"error": text, "message": text, "code": code});
        let mut response = self.response(json(&error).into());
        *response.status_mut() = http_status(status.code());
        response
    }

    /// The end of a stream that has failed.
    fn failed(self, status: &Status) -> Frame<Bytes> {
        if self == Self::Grpc {
            let mut trailers = HeaderMap::new();
            status.add_header(&mut trailers).expect("a status without metadata fits in headers");
            return Frame::trailers(trailers);
        }
        let (text, code, http) =
            (status.message(), status.code() as i32, http_status(status.code()));
        let error =
            json!({"message": text, "code": code, "grpc_code": code, "http_code": http.as_u16()});
        Frame::data(format!("{}\n", json!({"error": error})).into())
    }
}
