//! What users hand in: files, standard input, and values.
//!
//! Input that is held in memory is read only up to a limit, so that `kvctl put k < /dev/zero` is
//! refused at once. The limit is the server's, and costs a request, so it is asked for only once
//! the input has passed the usual one.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::Client;
use indicatif::HumanBytes;

use crate::cli::failure::{Failure, Result};
use crate::cli::output;

/// What a server accepts as a value unless it was told otherwise.
pub(crate) const USUAL_VALUE_BYTES: u64 = 8 << 20;

/// The most that is held in memory for a server that does not tell its limit.
pub(crate) const MAX_VALUE_BYTES: u64 = 1 << 30;

/// A file, or standard input.
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) reader: Box<dyn Read>,
}

impl Source {
    /// Opens `path`, where `-` is standard input.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            if io::stdin().is_terminal() {
                output::note("reading from the terminal; end with Ctrl-D");
            }
            return Ok(Self { name: "standard input".to_owned(), reader: Box::new(io::stdin()) });
        }
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        Ok(Self { name, reader: Box::new(file) })
    }

    pub(crate) fn read_all(self, max_bytes: u64) -> Result<Vec<u8>> {
        self.read_bounded(max_bytes, || max_bytes)
    }

    /// Reads a request's body, which the server allows to be as large as so many `values`.
    pub(crate) fn read_body(self, client: &Client, values: u64) -> Result<Vec<u8>> {
        self.read_bounded(USUAL_VALUE_BYTES, || {
            let limit = client.status().map(|status| status.limits.max_value_bytes);
            limit.map_or(MAX_VALUE_BYTES, |limit| limit.saturating_mul(values))
        })
    }

    /// Reads to the end, and asks for the limit only once the input has passed `usual_bytes`.
    fn read_bounded(mut self, usual_bytes: u64, limit: impl FnOnce() -> u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut exceeds = |max_bytes: u64| {
            let room = max_bytes.saturating_add(1).saturating_sub(bytes.len() as u64);
            match self.reader.by_ref().take(room).read_to_end(&mut bytes) {
                Ok(_) => Ok(bytes.len() as u64 > max_bytes),
                Err(error) => Err(unreadable(&self.name, &error)),
            }
        };
        if exceeds(usual_bytes)? {
            let limit = limit();
            if exceeds(limit)? {
                let limit = HumanBytes(limit);
                return Err(Failure::usage(format!("{} is over the limit of {limit}", self.name)));
            }
        }
        Ok(bytes)
    }
}

pub(crate) fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::usage(format!("cannot read {name}: {error}"))
}

#[derive(clap::Args)]
pub(crate) struct Value {
    /// The value; without one, or with -, it is read from standard input
    #[arg(allow_negative_numbers = true)]
    value: Option<OsString>,
    /// Read the value from this file
    #[arg(long, conflicts_with = "value")]
    file: Option<PathBuf>,
}

impl Value {
    /// The value's bytes, exactly as given.
    pub(crate) fn read(self, client: &Client) -> Result<Vec<u8>> {
        match self.value {
            Some(value) if value != "-" => Ok(value.into_vec()),
            _ => Source::open(&self.file.unwrap_or("-".into()))?.read_body(client, 1),
        }
    }
}
