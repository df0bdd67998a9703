//! Operations as the bytes of each protocol.
//!
//! The headers and the value are built once for a run, so making a request is copying a few
//! pieces around its key. Keys and values hold nothing that a URL or JSON would escape.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::endpoint::{Endpoint, Protocol};

/// Writes requests for one server. Each method fills an empty buffer.
pub(super) struct Requests {
    protocol: Protocol,
    base_path: String,
    headers: String,
    /// As it is sent, so for etcd in base64. Without it each key has its own.
    value: Option<String>,
}

impl Requests {
    pub(super) fn new(endpoint: &Endpoint, value_bytes: Option<usize>) -> Self {
        // Random, so that no server gains by compressing it.
        let mut random = fastrand::Rng::with_seed(0);
        let value = value_bytes.map(|n| (0..n).map(|_| random.alphanumeric()).collect::<String>());
        let value = match endpoint.protocol {
            Protocol::Etcd => value.map(|value| BASE64_STANDARD.encode(value)),
            Protocol::Kv | Protocol::Resp => value,
        };
        let Endpoint { protocol, base_path, headers, .. } = endpoint.clone();
        Self { protocol, base_path, headers, value }
    }

    pub(super) fn put(&self, out: &mut Vec<u8>, key: &str) {
        match self.protocol {
            Protocol::Kv => self.http(out, "PUT", &["/v1/keys/", key], &self.value(key)),
            Protocol::Resp => resp(out, &["SET", key, &self.value(key)]),
            Protocol::Etcd => self.http(out, "POST", &["/v3/kv/put"], &self.etcd_pair(key)),
        }
    }

    pub(super) fn get(&self, out: &mut Vec<u8>, key: &str) {
        match self.protocol {
            Protocol::Resp => resp(out, &["GET", key]),
            // No scenario reads from etcd, which would answer this with 404.
            Protocol::Kv | Protocol::Etcd => self.http(out, "GET", &["/v1/keys/", key], ""),
        }
    }

    /// Puts all of `keys` atomically.
    pub(super) fn txn(&self, out: &mut Vec<u8>, keys: &[String]) {
        match self.protocol {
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
                resp_length(out, "*", 1 + 2 * keys.len());
                resp_strings(out, &["MSET"]);
                keys.iter().for_each(|key| resp_strings(out, &[key, &self.value(key)]));
            }
            Protocol::Etcd => {
                let put = |key: &String| format!(r#"{{"request_put":{}}}"#, self.etcd_pair(key));
                let puts = keys.iter().map(put).collect::<Vec<_>>().join(",");
                self.http(out, "POST", &["/v3/kv/txn"], &format!(r#"{{"success":[{puts}]}}"#));
            }
        }
    }

    pub(super) fn append(&self, out: &mut Vec<u8>, log: &str, seqno: u64) {
        let path = ["/v1/logs/", log, "/entries/", &seqno.to_string()];
        self.http(out, "PUT", &path, &self.value(log));
    }

    pub(super) fn truncate(&self, out: &mut Vec<u8>, log: &str, below: u64) {
        self.http(out, "DELETE", &["/v1/logs/", log, "/entries?below=", &below.to_string()], "");
    }

    pub(super) fn claim(&self, out: &mut Vec<u8>, prefix: &str) {
        self.http(out, "POST", &["/v1/claim?prefix=", prefix], "");
    }

    pub(super) fn delete_if(&self, out: &mut Vec<u8>, key: &str, version: u64) {
        self.start(out, "DELETE", &["/v1/keys/", key]);
        extend(out, &["If-Match: \"", itoa::Buffer::new().format(version), "\"\r\n\r\n"]);
    }

    fn value(&self, key: &str) -> Cow<'_, str> {
        self.value.as_deref().map_or_else(|| kvctl::acked::value_of(key).into(), Cow::Borrowed)
    }

    fn etcd_pair(&self, key: &str) -> String {
        format!(r#"{{"key":"{}","value":"{}"}}"#, BASE64_STANDARD.encode(key), self.value(key))
    }

    fn http(&self, out: &mut Vec<u8>, method: &str, path: &[&str], body: &str) {
        self.start(out, method, path);
        if method != "GET" {
            extend(out, &["Content-Length: ", itoa::Buffer::new().format(body.len()), "\r\n"]);
        }
        extend(out, &["\r\n", body]);
    }

    /// The request line, and the headers that every request has.
    fn start(&self, out: &mut Vec<u8>, method: &str, path: &[&str]) {
        extend(out, &[method, " ", &self.base_path]);
        extend(out, path);
        extend(out, &[" HTTP/1.1\r\n", &self.headers]);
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

    fn txn(protocol: Protocol) -> String {
        let (base_path, headers, value) = (String::new(), String::new(), Some("dg==".into()));
        let mut out = Vec::new();
        Requests { protocol, base_path, headers, value }.txn(&mut out, &["a".into(), "bc".into()]);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_transaction_is_one_atomic_command_of_each_peer() {
        let mset = "*5 $4 MSET $1 a $4 dg== $2 bc $4 dg== ";
        assert_eq!(txn(Protocol::Resp), mset.replace(' ', "\r\n"));
        let puts = r#"{"success":[{"request_put":{"key":"YQ==","value":"dg=="}},{"request_put":{"key":"YmM=","value":"dg=="}}]}"#;
        let head = format!("POST /v3/kv/txn HTTP/1.1\r\nContent-Length: {}\r\n\r\n", puts.len());
        assert_eq!(txn(Protocol::Etcd), head + puts);
    }
}
