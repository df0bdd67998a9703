//! Tests written as requests and the answers that they must get.
//!
//! ```text
//! PUT /v1/keys/a | If-Match: "1" | =two   => 204 | ETag: "2"
//! GET /v1/keys/b                          => 404 key-not-found | ~no key
//! ```
//!
//! A line that does not start with a method continues the one before. After the request line or
//! the status come any of these:
//!
//! | part | in a request | in an answer |
//! |---|---|---|
//! | `Name: value` | a header | the same |
//! | `no Name` | | no such header |
//! | `=text` | the body | the whole body |
//! | `~text` | | a part of the body |
//! | `{…}` | the body | equal JSON, where `"*"` is any value; for a problem, some of its members |

use serde_json::Value;

use crate::harness::{Answer, Launch, Request, Server};

const METHODS: [&str; 9] =
    ["GET ", "HEAD ", "PUT ", "POST ", "DELETE ", "PATCH ", "OPTIONS ", "LOCK ", "UNLOCK "];

/// Plays `script` against a new `kvgroup` and a new `kvd`.
#[track_caller]
pub fn transcript(script: &str) {
    for server in both_servers(&[]) {
        server.play(script);
    }
}

pub fn both_servers(flags: &[&str]) -> [Server; 2] {
    ["kvgroup", "kvd"].map(|program| Launch::new(program).flags(flags).start())
}

impl Server {
    #[track_caller]
    pub fn play(&self, script: &str) {
        let mut exchanges: Vec<String> = Vec::new();
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            match exchanges.last_mut() {
                Some(last) if !METHODS.iter().any(|method| line.starts_with(method)) => {
                    *last = format!("{last} {line}");
                }
                _ => exchanges.push(line.to_owned()),
            }
        }
        for exchange in &exchanges {
            let (request, expected) = exchange.split_once(" => ").unwrap();
            eprintln!("{}: {request:.200}", self.launch.program);
            self.ask(request).send().meets(expected);
        }
    }

    /// The request half of an exchange.
    pub fn ask(&self, request: &str) -> Request {
        let mut parts = request.split(" | ").map(str::trim);
        let request = self.request(parts.next().unwrap());
        parts.fold(request, |request, part| match part.split_at(1) {
            ("=", text) => request.body(text),
            ("{", _) => request.body(part),
            _ => request.header(part),
        })
    }
}

impl Answer {
    /// Asserts the answer half of an exchange.
    #[track_caller]
    pub fn meets(&self, expected: &str) {
        let mut parts = expected.split(" | ").map(str::trim);
        let first = parts.next().unwrap();
        let (status, problem) = first.split_once(' ').unwrap_or((first, ""));
        let got = format!("{} {:?} {:.2000}", self.status, self.headers, self.text());
        assert_eq!(self.status.to_string(), status, "expected {expected}, got {got}");
        assert!(problem.is_empty() || self.is_problem(problem), "expected {expected}, got {got}");
        for part in parts {
            assert!(self.has(part, !problem.is_empty()), "expected {part}, got {got}");
        }
    }

    fn is_problem(&self, name: &str) -> bool {
        let problem = self.json();
        let says = |member: &str| problem[member].as_str().is_some_and(|text| !text.is_empty());
        self.header("content-type") == Some("application/problem+json")
            && problem["type"] == format!("/problems/{name}")
            && problem["status"] == self.status
            && says("title")
            && says("detail")
    }

    fn has(&self, part: &str, is_problem: bool) -> bool {
        if let Some(name) = part.strip_prefix("no ") {
            return self.header(&name.to_ascii_lowercase()).is_none();
        }
        match part.split_at(1) {
            ("=", text) => self.body == text.as_bytes(),
            ("~", text) => self.text().contains(text),
            ("{", _) => {
                let (expected, mut got) = (part.parse::<Value>().unwrap(), self.json());
                if is_problem {
                    got.as_object_mut().unwrap().retain(|name, _| expected.get(name).is_some());
                }
                is_like(&got, &expected)
            }
            _ => {
                let (name, value) = part.split_once(": ").unwrap();
                self.headers.contains(&(name.to_ascii_lowercase(), value.to_owned()))
            }
        }
    }
}

pub fn is_like(got: &Value, expected: &Value) -> bool {
    match (got, expected) {
        (Value::Object(got), Value::Object(expected)) => {
            got.keys().eq(expected.keys()) && got.iter().all(|(k, v)| is_like(v, &expected[k]))
        }
        (Value::Array(got), Value::Array(expected)) => {
            got.len() == expected.len() && got.iter().zip(expected).all(|(a, b)| is_like(a, b))
        }
        _ => got == expected || (expected == "*" && !got.is_null()),
    }
}
