//! Records in a temporary file, so that all are in hand before the first is passed on.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cli::failure::{Failure, Result};

/// The file has no name, so nothing is left of it however the process ends.
pub(crate) struct Spool<Record> {
    file: BufWriter<File>,
    records: PhantomData<Record>,
}

impl<Record: Serialize + DeserializeOwned> Spool<Record> {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            file: BufWriter::new(tempfile::tempfile().map_err(failed)?),
            records: PhantomData,
        })
    }

    pub(crate) fn push(&mut self, record: &Record) -> Result {
        serde_json::to_writer(&mut self.file, record).map_err(failed)?;
        self.file.write_all(b"\n").map_err(failed)
    }

    /// Goes through the records from the first. Nothing may be pushed after this.
    pub(crate) fn replay(&mut self, mut each: impl FnMut(Record) -> Result) -> Result {
        self.file.rewind().map_err(failed)?;
        for line in BufReader::new(self.file.get_ref()).lines() {
            each(serde_json::from_str(&line.map_err(failed)?).map_err(failed)?)?;
        }
        Ok(())
    }
}

/// The failure to use a temporary file.
pub(crate) fn failed(error: impl Into<io::Error>) -> Failure {
    let (folder, error) = (std::env::temp_dir(), error.into());
    Failure::unfinished(format!(
        "cannot use a temporary file in {}: {error}; set TMPDIR to a folder with room",
        folder.display()
    ))
}
