//! What a data directory remembers of its archive, in the file `archive.json`.
//!
//! It says what the bucket cannot, when that is unreachable or empty. A start may go on without the
//! bucket if the directory has owned this archive before and did not wait for it. It may not go on at
//! all after a fence, nor begin a new chain where there should be one.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{Mode, OFlags, openat, renameat};
use serde::{Deserialize, Serialize};

use crate::archive::error::{Error, Result};

pub(super) const NAME: &str = "archive.json";
const DRAFT: &str = "archive.json.tmp";

#[derive(Serialize, Deserialize)]
pub(super) struct Content {
    url: String,
    store: String,
    pub(super) wait: bool,
    pub(super) fenced: Option<String>,
}

pub(super) struct StateFile {
    /// A handle, since by the time of a fence the path may be the successor's.
    directory: File,
    url: String,
    reader: crate::Reader,
}

/// Whether the data directory `path` has owned the archive at `url`.
pub(super) fn names(path: &Path, url: &str) -> bool {
    let text = std::fs::read(path.join(NAME)).unwrap_or_default();
    serde_json::from_slice::<Content>(&text).is_ok_and(|content| content.url == url)
}

impl StateFile {
    pub(super) fn open(path: &Path, url: &str, reader: crate::Reader) -> Result<Self> {
        let directory = File::open(path);
        let directory =
            directory.map_err(|it| Error::Storage(format!("cannot open {path:?}: {it}")))?;
        Ok(Self { directory, url: url.to_owned(), reader })
    }

    /// What it says, if that is about this archive and this store.
    pub(super) fn read(&self) -> Option<Content> {
        let content: Content =
            serde_json::from_reader(self.file(NAME, OFlags::RDONLY).ok()?).ok()?;
        (content.url == self.url && content.store == self.store()).then_some(content)
    }

    pub(super) fn write(&self, wait: bool, fenced: Option<&str>) {
        let (url, fenced) = (self.url.clone(), fenced.map(str::to_owned));
        if let Err(cause) = self.install(&Content { url, store: self.store(), wait, fenced }) {
            // What it said before could let a start go on that should not.
            let _ = rustix::fs::unlinkat(&self.directory, NAME, rustix::fs::AtFlags::empty());
            tracing::warn!(%cause, "{NAME} was not written, so the next start needs the archive");
        }
    }

    fn install(&self, content: &Content) -> io::Result<()> {
        let mut draft = self.file(DRAFT, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?;
        draft.write_all(&serde_json::to_vec(content)?)?;
        draft.sync_all()?;
        renameat(&self.directory, DRAFT, &self.directory, NAME)?;
        self.directory.sync_all()
    }

    fn store(&self) -> String {
        self.reader.mark().map(|mark| mark.store.to_string()).unwrap_or_default()
    }

    fn file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        Ok(openat(&self.directory, name, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?.into())
    }
}
