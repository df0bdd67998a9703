//! The file that lists acknowledged writes.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// What the file held stays until the first line is added: an earlier run's list is evidence,
/// which a run that stores nothing must not destroy.
pub(crate) struct AckedList {
    file: RefCell<BufWriter<File>>,
    holds_earlier_run: Cell<bool>,
}

impl AckedList {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        // A pipe or a device holds nothing, and cannot be truncated.
        let holds_earlier_run = Cell::new(file.metadata()?.is_file());
        Ok(Self { file: RefCell::new(BufWriter::new(file)), holds_earlier_run })
    }

    pub(super) fn add(&self, key: &str, version: u64) -> io::Result<()> {
        let mut file = self.file.borrow_mut();
        if self.holds_earlier_run.take() {
            file.get_ref().set_len(0)?;
        }
        kvctl::acked::write_line(&mut *file, key, version)
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        self.file.borrow_mut().flush()
    }
}
