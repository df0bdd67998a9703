//! Ways to set a server up, and to look at it.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Answer, Launch, Server, eventually};

impl Server {
    pub fn status(&self) -> Value {
        self.request("GET /v1/status").send().is(200).json()
    }

    pub fn version(&self) -> u64 {
        self.request("GET /healthz").send().json()["last_sequence"].as_u64().unwrap()
    }

    /// `name` includes any labels.
    pub fn metric(&self, name: &str) -> f64 {
        let text = self.request("GET /metrics").send().is(200).text();
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }

    #[track_caller]
    pub fn await_metric(&self, name: &str, value: u32) {
        eventually(&format!("{name} is {value}"), || self.metric(name) == f64::from(value));
    }

    pub fn transact(&self, ops: impl IntoIterator<Item = Value>) -> Answer {
        let ops: Vec<_> = ops.into_iter().collect();
        self.request("POST /v1/txn").body(json!({"ops": ops}).to_string()).send()
    }

    /// Stores `count` keys, a thousand in each transaction, with `more` members in each put.
    pub fn fill(&self, prefix: &str, count: usize, more: &str) {
        let put = |n| format!(r#"{{"op":"put","key":"{prefix}{n:06}","value":"x"{more}}}"#);
        for puts in (0..count).map(put).collect::<Vec<_>>().chunks(1000) {
            let body = format!(r#"{{"ops":[{}]}}"#, puts.join(","));
            self.request("POST /v1/txn").body(body).send().is(200);
        }
    }

    pub fn put_bytes(&self, key: &str, length: usize) -> Answer {
        self.request(&format!("PUT /v1/keys/{key}")).body(vec![b'x'; length]).send()
    }

    /// The data directory's files, with their bytes.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let files = fs::read_dir(self.data()).unwrap().map(Result::unwrap).filter_map(|file| {
            Some((file.file_name().into_string().unwrap(), fs::read(file.path()).ok()?))
        });
        files.collect()
    }
}

impl Launch {
    /// Runs a server that must refuse to start. Gives its exit code and its standard error.
    pub fn refusal(&self, listen: &str) -> (i32, String) {
        let mut command = self.command(listen);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = std::io::BufReader::new(child.stdout.take().unwrap());
        if std::io::BufRead::lines(stdout).any(|line| line.unwrap().starts_with("listening")) {
            child.kill().unwrap();
        }
        let output = child.wait_with_output().unwrap();
        let code = output.status.code().expect("it refuses to start");
        (code, String::from_utf8(output.stderr).unwrap())
    }
}
