//! What can go wrong with the store's files.
//!
//! These errors are for operators: each names the file, and where it can, the cure. What a single write
//! is told is a [`WriteError`](crate::WriteError), which also says whether the write may be stored.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{FORMAT, Version};

/// A failure of opening, closing, housekeeping or offline work. Its message includes the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused.
    #[error("cannot {action} {path:?}: {source}")]
    #[non_exhaustive]
    Io {
        /// What the store tried, as a verb.
        action: &'static str,
        /// On which file.
        path: PathBuf,
        /// The refusal.
        source: io::Error,
    },
    /// Another process has this directory open.
    #[error("{0:?} is in use by another process; stop that one, or choose another directory")]
    Locked(PathBuf),
    /// Data that had been synced is not as it was written. Nothing was changed.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// A newer release wrote this file.
    #[error(
        "{path:?} has format {format}, and this release reads up to format {FORMAT}; upgrade it"
    )]
    #[non_exhaustive]
    UnknownFormat {
        /// The file.
        path: PathBuf,
        /// The format that it names.
        format: u32,
    },
    /// This directory holds no store.
    #[error("{0:?} holds no store")]
    NoStore(PathBuf),
    /// A restore found data in this directory.
    #[error("{0:?} already holds data; restore into an empty or new directory")]
    NotEmpty(PathBuf),
    /// This failure of the log ended all writing, until the store is opened again.
    #[error("the store stopped writing after a failure: {0}")]
    Failed(#[source] Arc<Error>),
    /// The store has been closed.
    #[error("the store is closed")]
    Closed,
    /// This file, which the store cannot do without, lost its name while the store was open.
    #[error(
        "{0:?} was deleted or replaced while the store was open; what is in memory can still be \
         read, so export it before a restart"
    )]
    Lost(PathBuf),
}

impl Error {
    /// Whether the cause is a lack of space, on the disk or in a quota.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded))
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, source: io::Error) -> Self {
        Self::Io { action, path: path.into(), source }
    }
}

/// Where a file is damaged, and how.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{path:?} is damaged at offset {offset}: {fault}")]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// The first byte that cannot be trusted.
    pub offset: u64,
    /// What is wrong there.
    pub fault: Fault,
}

impl Damage {
    pub(crate) fn at(path: &Path, offset: u64, fault: Fault) -> Error {
        Self { path: path.to_owned(), offset, fault }.into()
    }
}

/// A kind of [`Damage`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The file is not there, though other files show that it was.
    #[error("the file is missing")]
    Missing,
    /// There is neither the log's first file nor a snapshot, and either may be the one that is lost.
    #[error("the file is missing, or else a snapshot that stood for it is")]
    MissingStart,
    /// The file does not begin as one of its kind does.
    #[error("it does not begin with the header of a {0}")]
    Header(&'static str),
    /// The header's format number is not the one that its checksum covers.
    #[error("its header names format {0}, which its checksum contradicts")]
    Format(u32),
    /// The file ends early.
    #[error("the file is cut short")]
    CutShort,
    /// A frame that had been synced is not valid.
    #[error("a frame that had been synced fails its checksum")]
    Checksum,
    /// A frame has the right checksum and the wrong content.
    #[error("a frame holds something that cannot stand there")]
    Content,
    /// The log ends before this version, which its snapshot shows that it once reached.
    #[error("the log ends before version {0}, which its snapshot needs")]
    LogEndsEarly(Version),
}
