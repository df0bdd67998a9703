//! A plain HTTP client that sends exactly what it is given, which no real one would.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::PATIENCE;

#[derive(Clone)]
#[must_use]
pub struct Request {
    address: String,
    line: String,
    headers: Vec<String>,
    body: Vec<u8>,
}

impl Request {
    pub fn new(address: &str, line: &str) -> Self {
        let (address, line) = (address.to_owned(), line.to_owned());
        Self { address, line, headers: Vec::new(), body: Vec::new() }
    }

    /// A whole line, such as `If-Match: "7"`. It replaces the `Host` or `Content-Length` that
    /// would be sent otherwise.
    pub fn header(mut self, line: impl Into<String>) -> Self {
        self.headers.push(line.into());
        self
    }

    pub fn body(mut self, body: impl AsRef<[u8]>) -> Self {
        self.body = body.as_ref().to_vec();
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let has = |name| self.headers.iter().any(|line| line.starts_with(name));
        let mut lines = [&[format!("{} HTTP/1.1", self.line)], &self.headers[..]].concat();
        if !has("Host:") {
            lines.push(format!("Host: {}", self.address));
        }
        if !has("Content-Length:") && !has("Transfer-Encoding:") {
            lines.push(format!("Content-Length: {}", self.body.len()));
        }
        [lines.join("\r\n").as_bytes(), b"\r\n\r\n", &self.body].concat()
    }

    /// Sends it on a new connection, and leaves the answer to be read.
    pub fn begin(&self) -> Connection {
        self.try_begin().unwrap()
    }

    pub fn try_begin(&self) -> io::Result<Connection> {
        let mut connection = Connection::open(&self.address)?;
        connection.expects_no_body = self.line.starts_with("HEAD ");
        connection.write(self.bytes())?;
        Ok(connection)
    }

    pub fn send(&self) -> Answer {
        self.try_send().unwrap()
    }

    pub fn try_send(&self) -> io::Result<Answer> {
        self.try_begin()?.answer()
    }
}

pub struct Connection {
    pub stream: BufReader<TcpStream>,
    expects_no_body: bool,
}

impl Connection {
    pub fn open(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), expects_no_body: false })
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes.as_ref())
    }

    /// Whether nothing has arrived that is still unread.
    pub fn is_silent(&mut self) -> bool {
        self.stream.get_ref().set_nonblocking(true).unwrap();
        let peeked = self.stream.fill_buf().map(drop);
        self.stream.get_ref().set_nonblocking(false).unwrap();
        peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Reads the status and the headers, and leaves the body.
    pub fn head(&mut self) -> io::Result<Answer> {
        let status = self.line()?[9..12].parse().unwrap();
        let mut answer = Answer { status, headers: Vec::new(), body: Vec::new() };
        while let Some((name, value)) = self.line()?.split_once(':') {
            answer.headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
        Ok(answer)
    }

    pub fn answer(&mut self) -> io::Result<Answer> {
        let mut answer = self.head()?;
        if self.expects_no_body || answer.status == 304 {
            return Ok(answer);
        }
        if let Some(length) = answer.header("content-length") {
            answer.body = vec![0; length.parse().unwrap()];
            self.stream.read_exact(&mut answer.body)?;
        } else if answer.header("transfer-encoding").is_some() {
            while let Some(chunk) = self.chunk()? {
                answer.body.extend(chunk);
            }
        }
        Ok(answer)
    }

    /// The next piece of a chunked body, or `None` at its proper end.
    pub fn chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut chunk = vec![0; usize::from_str_radix(&self.line()?, 16).unwrap()];
        self.stream.read_exact(&mut chunk)?;
        self.line()?;
        Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.stream.read_line(&mut line)?;
        Ok(line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?.to_owned())
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    /// Asserts the status.
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }
}
