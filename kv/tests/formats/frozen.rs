//! Finding the frozen files of each format.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

fn of(format: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(format)
}

pub(crate) fn backup(format: &str) -> PathBuf {
    of(format).join("backup")
}

/// Opening a store changes its directory.
pub(crate) fn copy_of_directory(format: &str) -> io::Result<TempDir> {
    let copy = tempfile::tempdir()?;
    for file in fs::read_dir(of(format).join("data"))? {
        let file = file?;
        fs::write(copy.path().join(file.file_name()), fs::read(file.path())?)?;
    }
    Ok(copy)
}
