//! Operations as the bytes of each protocol.
//!
//! The headers and the value are built once for a run, so making a request is copying a few
//! pieces around its key. Keys and values hold nothing that a URL or JSON would escape.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, TE};
use http::uri::PathAndQuery;

use super::endpoint::{Endpoint, Protocol};
use super::grpc;
use super::plan::{Plan, Workload};

#[derive(Default)]
pub(super) struct Request {
    /// Only for HTTP/2.
    pub(super) head: Option<http::Result<http::Request<()>>>,
    /// The body for HTTP/2, and else the whole request.
    pub(super) bytes: Vec<u8>,
}

/// Writes requests for one server. Each method fills an empty request.
pub(super) struct Requests {
    endpoint: Endpoint,
    is_http2: bool,
    is_serializable: bool,
    /// Without it each key has its own.
    value: Option<String>,
    /// The same for gRPC, whose messages share it.
    grpc_value: Bytes,
}

impl Requests {
    pub(super) fn new(endpoint: &Endpoint, plan: &Plan) -> Self {
        // Random, so that no server gains by compressing it.
        let mut random = fastrand::Rng::with_seed(0);
        let value = plan.value_bytes.map(|n| (0..n).map(|_| random.alphanumeric()).collect());
        Self {
            endpoint: endpoint.clone(),
            is_http2: plan.depth > 1,
            is_serializable: plan.workload == Workload::SerializableGet,
            grpc_value: Bytes::from(Option::<String>::clone(&value).unwrap_or_default()),
            value,
        }
    }

    pub(super) fn put(&self, out: &mut Request, key: &str) {
        match self.endpoint.protocol {
            Protocol::Kv => self.http(out, "PUT", &["/v1/keys/", key], &self.value(key)),
            Protocol::Resp => resp(&mut out.bytes, &["SET", key, &self.value(key)]),
            Protocol::Grpc => self.grpc(out, grpc::put(key, &self.grpc_value)),
        }
    }

    pub(super) fn get(&self, out: &mut Request, key: &str) {
        match self.endpoint.protocol {
            Protocol::Kv => self.http(out, "GET", &["/v1/keys/", key], ""),
            Protocol::Resp => resp(&mut out.bytes, &["GET", key]),
            Protocol::Grpc => self.grpc(out, grpc::get(key, self.is_serializable)),
        }
    }

    /// Puts all of `keys` atomically.
    pub(super) fn txn(&self, out: &mut Request, keys: &[String]) {
        match self.endpoint.protocol {
            Protocol::Kv => {
                let mut body = String::from(r#"{"ops":["#);
                for key in keys {
                    let value = self.value(key);
                    body.extend([r#"{"op":"put","key":""#, key, r#"","value":""#, &value, "\"},"]);
                }
                body.pop();
                self.http(out, "POST", &["/v1/txn"], &(body + "]}"));
            }
            Protocol::Resp => {
                let out = &mut out.bytes;
                resp_length(out, "*", 1 + 2 * keys.len());
                resp_strings(out, &["MSET"]);
                keys.iter().for_each(|key| resp_strings(out, &[key, &self.value(key)]));
            }
            Protocol::Grpc => self.grpc(out, grpc::txn(keys, &self.grpc_value)),
        }
    }

    pub(super) fn update(&self, out: &mut Request, key: &str, revision: i64) {
        self.grpc(out, grpc::update(key, revision, &self.grpc_value));
    }

    pub(super) fn append(&self, out: &mut Request, log: &str, seqno: u64) {
        let path = ["/v1/logs/", log, "/entries/", &seqno.to_string()];
        self.http(out, "PUT", &path, &self.value(log));
    }

    pub(super) fn truncate(&self, out: &mut Request, log: &str, below: u64) {
        self.http(out, "DELETE", &["/v1/logs/", log, "/entries?below=", &below.to_string()], "");
    }

    pub(super) fn claim(&self, out: &mut Request, prefix: &str) {
        self.http(out, "POST", &["/v1/claim?prefix=", prefix], "");
    }

    pub(super) fn delete_if(&self, out: &mut Request, key: &str, version: u64) {
        self.start(&mut out.bytes, "DELETE", &["/v1/keys/", key]);
        extend(
            &mut out.bytes,
            &["If-Match: \"", itoa::Buffer::new().format(version), "\"\r\n\r\n"],
        );
    }

    fn value(&self, key: &str) -> Cow<'_, str> {
        self.value.as_deref().map_or_else(|| kvctl::acked::value_of(key).into(), Cow::Borrowed)
    }

    pub(super) fn grpc(&self, out: &mut Request, (path, message): grpc::Call) {
        let head = (self.head("POST", PathAndQuery::from_static(path)))
            .header(CONTENT_TYPE, HeaderValue::from_static("application/grpc"))
            .header(TE, HeaderValue::from_static("trailers"));
        *out = Request { head: Some(head.body(())), bytes: message };
    }

    /// The start of a request in HTTP/2.
    fn head(&self, method: &str, path: PathAndQuery) -> http::request::Builder {
        let mut uri = self.endpoint.uri.clone().into_parts();
        uri.path_and_query = Some(path);
        http::Request::builder().method(method).uri(uri)
    }

    fn http(&self, out: &mut Request, method: &str, path: &[&str], body: &str) {
        if self.is_http2 {
            let head = PathAndQuery::try_from(path.concat()).map_err(Into::into).and_then(|path| {
                self.head(method, path).header(CONTENT_LENGTH, body.len()).body(())
            });
            *out = Request { head: Some(head), bytes: body.into() };
            return;
        }
        let out = &mut out.bytes;
        self.start(out, method, path);
        if method != "GET" {
            extend(out, &["Content-Length: ", itoa::Buffer::new().format(body.len()), "\r\n"]);
        }
        extend(out, &["\r\n", body]);
    }

    /// The request line, and the headers that every request has.
    fn start(&self, out: &mut Vec<u8>, method: &str, path: &[&str]) {
        extend(out, &[method, " ", &self.endpoint.base_path]);
        extend(out, path);
        extend(out, &[" HTTP/1.1\r\n", &self.endpoint.headers]);
    }
}

/// A command, which is an array of bulk strings.
fn resp(out: &mut Vec<u8>, words: &[&str]) {
    resp_length(out, "*", words.len());
    resp_strings(out, words);
}

fn resp_strings(out: &mut Vec<u8>, strings: &[&str]) {
    for string in strings {
        resp_length(out, "$", string.len());
        extend(out, &[string, "\r\n"]);
    }
}

fn resp_length(out: &mut Vec<u8>, kind: &str, length: usize) {
    extend(out, &[kind, itoa::Buffer::new().format(length), "\r\n"]);
}

fn extend(out: &mut Vec<u8>, pieces: &[&str]) {
    pieces.iter().for_each(|piece| out.extend_from_slice(piece.as_bytes()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_is_one_atomic_command_of_each_peer() {
        let plan = Plan::new(Workload::Txn, 1, crate::generator::Pace::Each(1));
        let txn = |protocol| {
            let mut endpoint = Endpoint::new("127.0.0.1:1", None, None).unwrap();
            endpoint.protocol = protocol;
            let requests = Requests::new(&endpoint, &Plan { value_bytes: Some(0), ..plan.clone() });
            let mut out = Request::default();
            requests.txn(&mut out, &["a".into(), "bc".into()]);
            out.bytes
        };
        let mset = "*5 $4 MSET $1 a $0  $2 bc $0  ";
        assert_eq!(txn(Protocol::Resp), mset.replace(' ', "\r\n").as_bytes());
        let puts = b"\0\0\0\0\x0f\x12\x05\x12\x03\x0a\x01a\x12\x06\x12\x04\x0a\x02bc";
        assert_eq!(txn(Protocol::Grpc), puts);
    }
}
