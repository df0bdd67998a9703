//! A server that answers as a test tells it to, and the program to run against it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// The method and the target, such as `GET /v1/keys/a`.
    pub(crate) line: String,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: Vec<u8>,
    pub(crate) connection: usize,
}

#[derive(Clone)]
pub(crate) enum Reply {
    Whole(Vec<u8>),
    /// Sends this much, and hangs up.
    Partial(String),
    /// Keeps the connection, and says nothing.
    Silence,
}

pub(crate) fn hang_up() -> Reply {
    Reply::Partial(String::new())
}

pub(crate) fn reply(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Reply {
    let body = body.as_ref();
    let head = format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len());
    Reply::Whole([head.as_bytes(), body].concat())
}

pub(crate) fn ok(body: Value) -> Reply {
    reply(200, "", body.to_string())
}

pub(crate) fn stored(version: u64) -> Reply {
    reply(201, &format!("etag: \"{version}\"\r\n"), "")
}

pub(crate) fn problem_json(status: u16, name: &str, outcome: Option<&str>) -> Value {
    let kind = format!("/problems/{name}");
    json!({"type": kind, "title": name, "status": status, "detail": name, "outcome": outcome})
}

pub(crate) fn problem(status: u16, name: &str, outcome: Option<&str>) -> Reply {
    reply(status, "", problem_json(status, name, outcome).to_string())
}

pub(crate) struct Mock {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// Gives these replies in turn, and the last one from then on.
    pub(crate) fn replying(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::new(move |index, _| replies[index.min(replies.len() - 1)].clone())
    }

    pub(crate) fn new(answer: impl Fn(usize, &Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (seen, answer) = (requests.clone(), Arc::new(answer));
        thread::spawn(move || {
            for (connection, stream) in listener.incoming().enumerate() {
                let (seen, answer) = (seen.clone(), answer.clone());
                let mut stream = BufReader::new(stream.unwrap());
                thread::spawn(move || {
                    while let Some(request) = read_request(&mut stream, connection) {
                        let mut seen = seen.lock().unwrap();
                        let reply = answer(seen.len(), &request);
                        seen.push(request);
                        drop(seen);
                        match reply {
                            Reply::Whole(bytes) => stream.get_mut().write_all(&bytes)?,
                            Reply::Partial(text) => {
                                return stream.get_mut().write_all(text.as_bytes());
                            }
                            Reply::Silence => {}
                        }
                    }
                    Ok(())
                });
            }
        });
        Self { url, requests }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kvctl"));
        command.args(arguments).env_clear().env("KV_SERVER", &self.url);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs kvctl with this standard input, and gives its exit code, output and errors.
    pub(crate) fn run(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> (i32, String, String) {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        // It may rightly end without reading all.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }
}

fn read_request(stream: &mut BufReader<TcpStream>, connection: usize) -> Option<Request> {
    let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = lines.next()?.trim_end_matches(" HTTP/1.1").to_owned();
    let headers: HashMap<_, _> = lines
        .filter_map(|line| line.split_once(": ").map(|(name, text)| (name.into(), text.into())))
        .collect();
    if headers.contains_key("expect") {
        stream.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n").ok()?;
    }
    let length = headers.get("content-length").map_or(0, |text: &String| text.parse().unwrap());
    let mut body = vec![0; length];
    stream.read_exact(&mut body).ok()?;
    Some(Request { line, headers, body, connection })
}

/// The ways in which editors and shells save one text.
pub(crate) fn as_people_save(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        format!("\n {}\n\n", text.replace('\n', " \n\n")).into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into(),
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
    ]
}
