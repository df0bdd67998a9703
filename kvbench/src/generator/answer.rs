//! Reading an answer: enough to find its end and to know whether it is a success.
//!
//! A parser is given all that has arrived, and returns `None` while part is missing.

use std::io::{self, ErrorKind};

use httparse::Status::{Complete, Partial};

#[derive(Debug, PartialEq)]
pub(super) struct Answer {
    pub(super) status: u16,
    /// The number in its `ETag`.
    pub(super) version: Option<u64>,
    /// Whether the server will close the connection after it.
    pub(super) last: bool,
    pub(super) body: Vec<u8>,
}

/// Reads a reply to `SET`, `MSET` or `GET`, and gives it the status that HTTP would. Other replies
/// may follow it, so this gives its length too.
pub(super) fn parse_resp(bytes: &[u8]) -> io::Result<Option<(Answer, usize)>> {
    let Some(end) = memchr::memchr(b'\n', bytes) else { return Ok(None) };
    let (line, rest) = (bytes[..end].trim_ascii_end(), &bytes[end + 1..]);
    let refusal = || io::Error::other(format!("the server said {}", line.escape_ascii()));
    let (status, body, rest_bytes) = match line {
        b"+OK" => (200, &[][..], 0),
        b"$-1" => (404, &[][..], 0),
        [b'$', length @ ..] => {
            let length = number(length).ok_or_else(refusal)? as usize;
            let Some((value, [b'\r', b'\n', ..])) = rest.split_at_checked(length) else {
                return Ok(None);
            };
            (200, value, length + 2)
        }
        _ => return Err(refusal()),
    };
    let answer = Answer { status, version: None, last: false, body: body.to_vec() };
    Ok(Some((answer, end + 1 + rest_bytes)))
}

pub(super) fn parse_http(bytes: &[u8]) -> io::Result<Option<Answer>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Response::new(&mut headers);
    let Complete(head_bytes) = head.parse(bytes).map_err(malformed)? else { return Ok(None) };
    let header = |name: &str| {
        Some(head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?.value)
    };
    let rest = &bytes[head_bytes..];
    let body = if header("transfer-encoding").is_some() {
        join_chunks(rest)?
    } else {
        let length = header("content-length").map_or(Some(0), number);
        let length = length.ok_or_else(|| malformed("its length is not a number"))?;
        rest.get(..length as usize).map(<[u8]>::to_vec)
    };
    Ok(body.map(|body| Answer {
        status: head.code.unwrap_or_default(),
        version: header("etag").and_then(number),
        last: head.version == Some(0)
            || header("connection").is_some_and(|value| value.eq_ignore_ascii_case(b"close")),
        body,
    }))
}

/// A decimal number, which may be in quotes.
pub(super) fn number(bytes: &[u8]) -> Option<u64> {
    str::from_utf8(bytes).ok()?.trim_matches('"').parse().ok()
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
                assert_eq!(parse_http(&bytes[..cut]).unwrap(), None, "{framing:?} cut at {cut}");
            }
            let whole = Answer { status: 200, version: Some(7), last: false, body: "hello".into() };
            assert_eq!(parse_http(&bytes).unwrap(), Some(whole));
        }
    }

    #[test]
    fn a_resp_reply_is_read_only_once_it_is_whole() {
        for (reply, status, body) in
            [("+OK\r\n", 200, ""), ("$4\r\na\r\nb\r\n", 200, "a\r\nb"), ("$-1\r\n", 404, "")]
        {
            for cut in 0..reply.len() {
                assert_eq!(parse_resp(&reply.as_bytes()[..cut]).unwrap(), None, "{reply:?}");
            }
            let (answer, length) = parse_resp(reply.repeat(2).as_bytes()).unwrap().unwrap();
            assert_eq!(length, reply.len());
            assert_eq!((answer.status, &answer.body[..]), (status, body.as_bytes()));
        }
        assert!(parse_resp(b"-OOM no room\r\n").unwrap_err().to_string().contains("OOM no room"));
    }

    #[test]
    fn another_protocol_is_an_error() {
        assert_eq!(
            parse_http(b"-ERR unknown command\r\n").unwrap_err().kind(),
            ErrorKind::InvalidData
        );
    }
}
