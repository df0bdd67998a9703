//! The store's files by name, and the one way in which a file is made.
//!
//! A file is written as a [`Draft`] under a temporary name, synced, renamed, and the directory is
//! synced. A crash therefore leaves either no file or a whole one. The directory is listed once, at
//! the start; from then on this module keeps the list itself.
//!
//! A file that a snapshot stands for may be kept for the [past](crate::past). It is then *retired*: it has
//! a list of its own, and nothing else in the store counts it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Disk, DiskFile, File, FileId};
use crate::{Damage, Error, Fault};

const DRAFT_SUFFIX: &str = ".tmp";

/// Snapshot N stands for every segment below N.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    Snapshot(u64),
    Segment(u64),
}

impl Name {
    pub(crate) fn id(self) -> u64 {
        let (Self::Snapshot(id) | Self::Segment(id)) = self;
        id
    }

    fn parse(text: &str) -> Option<Self> {
        let id = text.split_once('-')?.1.parse().ok().filter(|id| (1..1 << 53).contains(id))?;
        [Self::Snapshot(id), Self::Segment(id)].into_iter().find(|name| name.to_string() == text)
    }

    fn draft(self) -> String {
        format!("{self}{DRAFT_SUFFIX}")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Snapshot(id) => write!(f, "snapshot-{id:010}"),
            Self::Segment(id) => write!(f, "log-{id:010}"),
        }
    }
}

/// A data directory. It knows the store's own files, and leaves all others alone.
#[derive(Clone)]
pub(crate) struct Directory(Arc<Inner>);

struct Inner {
    disk: Box<dyn Disk>,
    path: PathBuf,
    lengths: Mutex<BTreeMap<Name, u64>>,
    retired: Mutex<BTreeMap<Name, u64>>,
    /// The drafts that an earlier process left.
    abandoned: Vec<Name>,
}

impl Directory {
    pub(crate) fn open(disk: Box<dyn Disk>, path: &Path) -> Result<Self, Error> {
        let files = disk.list().map_err(|error| Error::io("list", path, error))?;
        let named = |(name, length): &(String, u64)| Some((Name::parse(name)?, *length));
        let drafted = |(name, _): &(String, u64)| Name::parse(name.strip_suffix(DRAFT_SUFFIX)?);
        let lengths = Mutex::new(files.iter().filter_map(named).collect());
        let abandoned = files.iter().filter_map(drafted).collect();
        Ok(Self(Arc::new(Inner {
            disk,
            path: path.to_owned(),
            lengths,
            retired: Mutex::default(),
            abandoned,
        })))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.path
    }

    /// The snapshots, then the segments, each in order.
    pub(crate) fn names(&self) -> Vec<Name> {
        self.0.lengths.lock().keys().copied().collect()
    }

    pub(crate) fn newest_snapshot(&self) -> Option<Name> {
        self.names().into_iter().rfind(|name| matches!(name, Name::Snapshot(_)))
    }

    /// The ids of the segments from `first` on.
    pub(crate) fn segments_from(&self, first: u64) -> Vec<u64> {
        self.0.lengths.lock().range(Name::Segment(first)..).map(|(name, _)| name.id()).collect()
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        self.0.lengths.lock().values().sum()
    }

    /// The size of the files that sort before `name`.
    pub(crate) fn bytes_before(&self, name: Name) -> u64 {
        self.0.lengths.lock().range(..name).map(|(_, length)| length).sum()
    }

    pub(crate) fn free_bytes(&self) -> Result<u64, Error> {
        self.0.disk.free_bytes().map_err(|error| Error::io("measure", self.path(), error))
    }

    /// Which file `name` leads to now. It is [`Error::Lost`] if it leads to none.
    pub(crate) fn identify(&self, name: Name) -> Result<FileId, Error> {
        let name = name.to_string();
        self.0.disk.identify(&name).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::Lost(self.path().join(name)),
            _ => self.failed("find", name)(error),
        })
    }

    /// Takes the files that someone else has removed off the list, and returns them.
    pub(crate) fn forget_lost(&self) -> Result<Vec<Name>, Error> {
        let mut lost = Vec::new();
        for name in self.names() {
            match self.identify(name) {
                Err(Error::Lost(_)) => lost.push(name),
                found => drop(found?),
            }
        }
        self.0.lengths.lock().retain(|name, _| !lost.contains(name));
        Ok(lost)
    }

    pub(crate) fn random(&self) -> Result<u64, Error> {
        let drawn = self.0.disk.random();
        drawn.map_err(|error| Error::io("draw a salt for a file in", self.path(), error))
    }

    /// The error of not even trying to make `name`, because it would not fit.
    pub(crate) fn no_room_for(&self, name: Name) -> Error {
        self.failed("create", name)(ErrorKind::StorageFull.into())
    }

    pub(crate) fn missing(&self, name: Name, fault: Fault) -> Error {
        Damage::at(&self.path().join(name.to_string()), 0, fault)
    }

    pub(crate) fn read(&self, name: Name) -> Result<File, Error> {
        self.file(name.to_string(), "open", |name| self.0.disk.open(name, false))
    }

    pub(crate) fn edit(&self, name: Name) -> Result<File, Error> {
        self.file(name.to_string(), "open", |name| self.0.disk.open(name, true))
    }

    pub(crate) fn draft(&self, name: Name) -> Result<Draft, Error> {
        let file = self.file(name.draft(), "create", |name| self.0.disk.create(name))?;
        Ok(Draft { file, cleanup: Cleanup { directory: self.clone(), name, renamed: false } })
    }

    /// Keeps the bytes of `name` under a name that the store ignores.
    pub(crate) fn keep_aside(&self, name: Name, suffix: &str) -> Result<PathBuf, Error> {
        let aside = format!("{name}{suffix}");
        // If the name is taken, an interrupted try at the same repair got this far.
        let linked = self.0.disk.link(&name.to_string(), &aside);
        unless(ErrorKind::AlreadyExists, linked).map_err(self.failed("keep aside", name))?;
        Ok(self.path().join(aside))
    }

    /// Makes sure that there is no such file.
    pub(crate) fn remove(&self, name: Name) -> Result<(), Error> {
        let removed = self.0.disk.remove(&name.to_string());
        unless(ErrorKind::NotFound, removed).map_err(self.failed("remove", name))?;
        self.0.lengths.lock().remove(&name);
        self.0.retired.lock().remove(&name);
        Ok(())
    }

    /// Removes what the durable snapshot `id` stands for.
    pub(crate) fn remove_below(&self, id: u64) -> Result<(), Error> {
        self.names().into_iter().filter(|name| name.id() < id).try_for_each(|it| self.remove(it))
    }

    /// Retires what the durable snapshot `id` stands for.
    pub(crate) fn retire_below(&self, id: u64) {
        let mut lengths = self.0.lengths.lock();
        self.0.retired.lock().extend(lengths.iter().filter(|(name, _)| name.id() < id));
        lengths.retain(|name, _| name.id() >= id);
    }

    /// The retired files, with their lengths.
    pub(crate) fn retired(&self) -> BTreeMap<Name, u64> {
        self.0.retired.lock().clone()
    }

    pub(crate) fn retired_bytes(&self) -> u64 {
        self.0.retired.lock().values().sum()
    }

    pub(crate) fn remove_abandoned_drafts(&self) -> Result<(), Error> {
        self.0.abandoned.iter().try_for_each(|name| {
            self.0.disk.remove(&name.draft()).map_err(self.failed("remove", name.draft()))
        })
    }

    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.0.disk.sync().map_err(|error| Error::io("sync", self.path(), error))
    }

    pub(crate) fn sync_parents(&self) -> Result<(), Error> {
        let synced = self.0.disk.sync_parents();
        synced.map_err(|error| Error::io("sync the parents of", self.path(), error))
    }

    fn file(
        &self,
        name: String,
        action: &'static str,
        open: impl FnOnce(&str) -> io::Result<Box<dyn DiskFile>>,
    ) -> Result<File, Error> {
        let handle = open(&name).map_err(self.failed(action, &name))?;
        Ok(File::new(handle, self.path().join(name)))
    }

    fn failed(
        &self,
        action: &'static str,
        name: impl fmt::Display,
    ) -> impl FnOnce(io::Error) -> Error {
        move |error| Error::io(action, self.path().join(name.to_string()), error)
    }
}

/// Takes the error that says "done already" for success.
fn unless(done: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == done { Ok(()) } else { Err(error) })
}

/// A file under a temporary name. It takes effect at [`Draft::install`], or else deletes itself.
pub(crate) struct Draft {
    pub(crate) file: File,
    cleanup: Cleanup,
}

struct Cleanup {
    directory: Directory,
    name: Name,
    renamed: bool,
}

impl Draft {
    /// Syncs, renames and syncs the directory. After an error the file may have its name, but
    /// nothing may rely on that.
    pub(crate) fn install(self) -> Result<File, Error> {
        let Self { mut file, mut cleanup } = self;
        let (directory, name) = (cleanup.directory.clone(), cleanup.name);
        let length = file.length()?;
        file.sync()?;
        let renamed = directory.0.disk.rename(&name.draft(), &name.to_string());
        renamed.map_err(directory.failed("rename", name.draft()))?;
        cleanup.renamed = true;
        directory.0.lengths.lock().insert(name, length);
        directory.sync()?;
        file.path.set_file_name(name.to_string());
        Ok(file)
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        if !self.renamed {
            // If this fails too, the next start removes it.
            let _ = self.directory.0.disk.remove(&self.name.draft());
        }
    }
}
