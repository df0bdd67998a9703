//! The formats that `import` reads, and how a file's is guessed.
//!
//! JSON is known by its first bytes, whatever the file is called. Anything else must show that it
//! is a `.env` file, by its name or by its first statement.

use std::io::Read;
use std::path::Path;

use crate::wire::text_reader;

use super::dotenv::Expansion;
use super::record::Sink;
use super::{consul, dotenv, etcd, json_lines};
use crate::cli::failure::{Failure, Result};

/// How much of a file is looked at to tell its format.
const SNIFFED_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    /// JSON Lines, as from `kvctl export`
    Jsonl,
    /// From `consul kv export`, or Consul's HTTP answer
    Consul,
    /// From `etcdctl get --prefix -w json`
    Etcd,
    /// A .env file: lines of NAME=VALUE
    Env,
    /// A folder: each file's bytes under its path
    Dir,
}

/// Reads a file in any format, and says what of it the records cannot carry.
pub(super) fn read(
    file: impl Read,
    path: &Path,
    format: Option<Format>,
    expansion: Expansion,
    sink: Sink,
) -> Result<Vec<String>> {
    let (mut text, mut start) = (text_reader(file), Vec::new());
    text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start).map_err(Failure::usage)?;
    if start.trim_ascii().is_empty() {
        return Err(Failure::usage("it is empty; did the export fail?"));
    }
    let format = format.map_or_else(|| guess(&start, path), Ok)?;
    let text = start.as_slice().chain(text);
    match format {
        Format::Dir => Err(Failure::usage("it is not a folder")),
        Format::Env => dotenv::read(text, expansion, sink),
        Format::Jsonl => json_lines::read(text, sink).map(|()| Vec::new()),
        Format::Consul => consul::read(text, sink),
        Format::Etcd => etcd::read(text, sink),
    }
}

fn guess(start: &[u8], path: &Path) -> Result<Format> {
    let tokens: Vec<u8> = start.iter().copied().filter(|b| !b.is_ascii_whitespace()).collect();
    let opens_with = |member: &&str| tokens.starts_with(format!("{{\"{member}\":").as_bytes());
    match tokens.as_slice() {
        [0, b'{' | b'[', ..] | [b'{' | b'[', 0, ..] => {
            Err(Failure::usage("it is not UTF-8 text; save it as UTF-8"))
        }
        [b'[', ..] => Ok(Format::Consul),
        _ if etcd::MEMBERS.iter().any(opens_with) => Ok(Format::Etcd),
        [b'{', ..] => Ok(Format::Jsonl),
        _ if dotenv::recognises(path, start) => Ok(Format::Env),
        // None of it is quoted, since it may be a secret.
        _ => Err(Failure::usage(
            "it is not the output of `kvctl export`, `consul kv export` or `etcdctl get -w json`, \
             nor NAME=VALUE; name its --format, store it whole with `kvctl put`, or for a backup \
             use `kvctl restore`",
        )),
    }
}
