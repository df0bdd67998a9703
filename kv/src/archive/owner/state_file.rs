//! What a data directory remembers of its archive, in the file `archive.json`.
//!
//! It says what the bucket cannot: whether a start may go on while the bucket is out of reach, whether
//! this directory is the last owner's own or a copy of it, and whether it may be replaced.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};
use serde::{Deserialize, Serialize};

use super::messages::machine_name;
use crate::archive::error::Result;
use crate::archive::object::Header;

pub(super) const NAME: &str = "archive.json";
const DRAFT: &str = "archive.json.tmp";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    pub(super) url: String,
    pub(super) store: String,
    /// Whether the next start needs the archive.
    pub(super) wait: bool,
    pub(super) fenced: Option<String>,
    /// The last process that owned the archive from here. It is empty in a replica, and release 1.1.0
    /// left it out.
    pub(super) owner: Option<String>,
    /// Which directory that was, on which boot of which machine.
    pub(super) place: String,
    /// Whether the archive has every write that was acknowledged from here.
    pub(super) is_replaceable: bool,
    pub(super) is_being_cleared: bool,
}

impl Content {
    pub(super) fn of_replica(url: &str, store: &str) -> Self {
        let (url, store, owner) = (url.to_owned(), store.to_owned(), Some(String::new()));
        Self { url, store, owner, wait: true, is_replaceable: true, ..Self::default() }
    }

    pub(super) fn is_replica(&self) -> bool {
        self.owner.as_deref() == Some("")
    }

    /// Whether `head` was written from this directory, or from one that this is a copy of.
    pub(super) fn was_owner_of(&self, head: &Header) -> bool {
        match &self.owner {
            Some(owner) => *owner == head.owner,
            None => self.store == head.store && head.format == 1 && self.fenced.is_none(),
        }
    }
}

pub(super) struct StateFile {
    /// A handle, since by the time of a fence the path may be the successor's.
    directory: File,
    path: PathBuf,
    url: String,
    writing: Mutex<()>,
}

/// Call it before a store is served without its archive, which then no longer has all of its writes.
pub fn note_start_without_archive(data: &Path) -> Result<()> {
    let text = fs::read(data.join(NAME)).unwrap_or_default();
    match serde_json::from_slice::<Content>(&text) {
        Ok(content) if content.is_replaceable => {
            let state_file = StateFile::open(data, &content.url)?;
            state_file.note(|content| content.is_replaceable = false);
            Ok(())
        }
        _ => Ok(()),
    }
}

impl StateFile {
    pub(super) fn open(path: &Path, url: &str) -> Result<Self> {
        let directory = File::open(path).map_err(|cause| crate::Error::io("open", path, cause))?;
        Ok(Self { directory, path: path.join(NAME), url: url.to_owned(), writing: Mutex::new(()) })
    }

    /// What it says, if that is about this archive.
    pub(super) fn read(&self) -> Option<Content> {
        let text = io::read_to_string(self.file(NAME, OFlags::RDONLY).ok()?).ok()?;
        serde_json::from_str(&text).ok().filter(|content: &Content| content.url == self.url)
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Content)) -> Result<()> {
        let _writing = self.writing.lock();
        let mut content = Content { url: self.url.clone(), ..self.read().unwrap_or_default() };
        change(&mut content);
        Ok(self.install(&content).map_err(|cause| crate::Error::io("write", &self.path, cause))?)
    }

    /// Like [`Self::update`], for a server that must go on even if its disk is full.
    pub(super) fn note(&self, change: impl FnOnce(&mut Content)) {
        if let Err(cause) = self.update(change) {
            // What it said before could let a start go on that should not.
            let _ = unlinkat(&self.directory, NAME, AtFlags::empty());
            tracing::warn!(%cause, "the next start will need the archive");
        }
    }

    /// Whether the owner of `head` is surely gone, since it held the lock that this process has now.
    /// Release 1.1.0 did not note its place, and gets the benefit of the doubt.
    pub(super) fn restarts_in_place(&self, head: &Header) -> bool {
        self.read().is_some_and(|content| {
            content.was_owner_of(head) && (content.owner.is_none() || content.place == self.place())
        })
    }

    /// Whether `content` was written for another directory, whichever boot that was on.
    pub(super) fn is_copied(&self, content: &Content) -> bool {
        content.owner.is_some()
            && content.place.rsplit(' ').next() != self.place().rsplit(' ').next()
    }

    /// A copy of the files has another inode, and a clone of the whole disk runs on another boot.
    pub(super) fn place(&self) -> String {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id");
        let file = self.directory.metadata().map(|it| (it.dev(), it.ino())).unwrap_or_default();
        format!("{} {} {}", boot.unwrap_or_else(|_| machine_name()).trim(), file.0, file.1)
    }

    /// Writes the file's first byte again, and syncs it.
    pub(super) fn disk_works(&self) -> bool {
        let rewrite = |file: File| file.write_all_at(b"{", 0).and_then(|()| file.sync_data());
        let failure = self.file(NAME, OFlags::WRONLY).and_then(rewrite).err().map(|it| it.kind());
        use ErrorKind::{NotFound, QuotaExceeded, StorageFull};
        matches!(failure, None | Some(NotFound | QuotaExceeded | StorageFull))
    }

    fn install(&self, content: &Content) -> io::Result<()> {
        let mut draft = self.file(DRAFT, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?;
        draft.write_all(&serde_json::to_vec(content)?)?;
        draft.sync_all()?;
        renameat(&self.directory, DRAFT, &self.directory, NAME)?;
        self.directory.sync_all()
    }

    fn file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        Ok(openat(&self.directory, name, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?.into())
    }
}
