//! The list of acknowledged writes: a line for each, `KEY<TAB>VERSION`.
//!
//! It is the evidence in a durability test. A load generator writes it, the server is killed, and
//! `kvctl verify` looks for every line in the store that recovers.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::mem;
use std::path::Path;

/// The value that load generators store under `key`, and that `kvctl verify` expects.
pub fn value_of(key: &str) -> String {
    format!("value of {key}")
}

/// A list that is being written.
///
/// What the file held stays until the first line is added: an earlier run's list is evidence,
/// which a run that stores nothing must not destroy.
#[derive(Debug)]
pub struct List {
    file: BufWriter<File>,
    holds_earlier_run: bool,
}

impl List {
    /// Opens the file, or creates it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        // A pipe or a device holds nothing, and cannot be truncated.
        let holds_earlier_run = file.metadata()?.is_file();
        Ok(Self { file: BufWriter::new(file), holds_earlier_run })
    }

    /// Records that the write of `key` was acknowledged at `version`.
    pub fn add(&mut self, key: &str, version: u64) -> io::Result<()> {
        if mem::take(&mut self.holds_earlier_run) {
            self.file.get_ref().set_len(0)?;
        }
        // In one call, so that the buffer never goes out with half of a line.
        self.file.write_all(format!("{key}\t{version}\n").as_bytes())
    }

    /// Writes out the lines that are still buffered.
    pub fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
