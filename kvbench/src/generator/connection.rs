//! One keep-alive HTTP/1.1 connection, at the price of one write and one read for each request.

use std::io::{self, ErrorKind, Write};

use httparse::Status::{Complete, Partial};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Endpoint;
use super::endpoint::Stream;

const MAX_ANSWER_BYTES: usize = 1 << 30;

pub(super) struct Connection {
    stream: Box<dyn Stream>,
    buffer: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Answer {
    pub(super) status: u16,
    /// The number in its `ETag`.
    pub(super) version: Option<u64>,
    /// Whether the server will close the connection after it.
    pub(super) last: bool,
    pub(super) body: Vec<u8>,
}

impl Connection {
    pub(super) async fn open(endpoint: &Endpoint) -> io::Result<Self> {
        Ok(Self { stream: endpoint.connect().await?, buffer: Vec::with_capacity(1024) })
    }

    pub(super) async fn exchange(
        &mut self,
        endpoint: &Endpoint,
        method: &str,
        path: &str,
        body: &[u8],
    ) -> io::Result<Answer> {
        let Endpoint { base_path, headers, .. } = endpoint;
        self.buffer.clear();
        write!(self.buffer, "{method} {base_path}{path} HTTP/1.1\r\n{headers}")?;
        write!(self.buffer, "Content-Length: {}\r\n\r\n", body.len())?;
        self.buffer.extend_from_slice(body);
        // A server that refuses a body may answer and hang up before it is all sent.
        let sent = self.stream.write_all(&self.buffer).await.and(self.stream.flush().await);
        self.buffer.clear();
        loop {
            if self.stream.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed"));
            }
            if let Some(answer) = parse(&self.buffer)? {
                return Ok(Answer { last: answer.last || sent.is_err(), ..answer });
            }
            if self.buffer.len() > MAX_ANSWER_BYTES {
                return Err(malformed("it does not end"));
            }
        }
    }
}

/// Reads an answer, or gives `None` while part of it is missing.
fn parse(bytes: &[u8]) -> io::Result<Option<Answer>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Response::new(&mut headers);
    let Complete(head_bytes) = head.parse(bytes).map_err(malformed)? else { return Ok(None) };
    let header = |name: &str| {
        let found = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(found.value).ok()
    };
    let rest = &bytes[head_bytes..];
    let body = if header("transfer-encoding").is_some() {
        join_chunks(rest)?
    } else {
        let length = header("content-length").map_or(Ok(0), str::parse).map_err(malformed)?;
        rest.get(..length).map(<[u8]>::to_vec)
    };
    Ok(body.map(|body| Answer {
        status: head.code.unwrap_or_default(),
        version: header("etag").and_then(|tag| tag.trim_matches('"').parse().ok()),
        last: head.version == Some(0)
            || header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close")),
        body,
    }))
}

fn join_chunks(mut rest: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    loop {
        let (start, size) = match httparse::parse_chunk_size(rest).map_err(malformed)? {
            Complete((start, size)) => (start, usize::try_from(size).map_err(malformed)?),
            Partial => return Ok(None),
        };
        let Some((chunk, [b'\r', b'\n', after @ ..])) = rest[start..].split_at_checked(size) else {
            return Ok(None);
        };
        if size == 0 {
            return Ok(Some(body));
        }
        body.extend_from_slice(chunk);
        rest = after;
    }
}

fn malformed(why: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the answer is not HTTP: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_read_only_once_it_is_whole() {
        for framing in [
            "Content-Length: 5\r\n\r\nhello",
            "transfer-encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
        ] {
            let bytes = format!("HTTP/1.1 200 OK\r\nETag: \"7\"\r\n{framing}").into_bytes();
            for cut in 0..bytes.len() {
                assert_eq!(parse(&bytes[..cut]).unwrap(), None, "{framing:?} cut at {cut}");
            }
            let whole = Answer { status: 200, version: Some(7), last: false, body: "hello".into() };
            assert_eq!(parse(&bytes).unwrap(), Some(whole));
        }
    }

    #[test]
    fn another_protocol_is_an_error() {
        assert_eq!(parse(b"-ERR unknown command\r\n").unwrap_err().kind(), ErrorKind::InvalidData);
    }
}
