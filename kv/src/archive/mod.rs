//! The archive: a copy of the store in object storage, from which any kept version can be restored.
//!
//! It is a compare-and-set log, the *chain*: numbered, immutable objects, each created only if its
//! number is free, and each naming the hash of the one before. They carry the frames of the store's
//! log, and name the snapshots that restores start from. The bucket's conditional write is the only
//! arbiter of who may add to it. `docs/format.md` gives the format.
//!
//! [`Archive`] reads one. Its calls block, and run their requests in parallel.
//!
//! ```no_run
//! use kv::archive::{Archive, At};
//!
//! let archive = Archive::open("s3://backups/kv")?;
//! println!("it reaches version {}", archive.status()?.newest.version);
//! archive.restore(At::Version(1200), "restored".as_ref())?;
//! # Ok::<(), kv::archive::Error>(())
//! ```

// From the bottom up. Everything reaches storage through `bucket`, and reads the time
// through `clock`, so that a simulation can stand in for both.
mod bucket;
mod clock;
mod directory;
mod error;
mod patient;
mod s3;
mod storage;

mod chain;
mod object;
mod snapshot;

mod history;
mod inspect;
mod point;
mod restore;

#[doc(hidden)]
pub mod owner;
#[cfg(test)]
mod simulation;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use crate::shipping::{EmptyDirectory, Keep};
use crate::{Entry, Event, History, Key, Summary, Version};

use chain::Chain;
use clock::SystemClock;
pub use error::Error;
pub use inspect::{Gap, Status, Verified};
use patient::Patience;
pub use point::{At, Point};
use restore::Rebuilt;
use storage::Storage;

/// An archive, open for reading.
pub struct Archive {
    chain: Chain,
}

/// What [`Archive::restore`] made.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Restored {
    /// The version of the archived store that it holds.
    pub version: Version,
    /// Where the archive ends.
    pub newest: Point,
    /// The new store, which goes on from a version above any that the archived one gave out.
    pub summary: Summary,
}

/// The keys under a prefix, as they once were.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Past {
    /// The store's version then.
    pub version: Version,
    /// In key order, without those that had expired by then.
    pub entries: Vec<(Key, Entry)>,
}

impl Archive {
    /// Takes a directory, or `s3://bucket/prefix` with the usual `AWS_*` variables. It sends no
    /// request yet.
    pub fn open(url: &str) -> Result<Self, Error> {
        Ok(Self { chain: Chain::new(Arc::new(Storage::open(url)?)) })
    }

    /// Marks an empty archive as meant, so that a server which would restore from it may begin it.
    /// It also checks that the storage can keep a replaced server out. Returns false, and does
    /// nothing, if the archive is in use.
    pub fn init(url: &str) -> Result<bool, Error> {
        let storage = Storage::open(url)?;
        storage.directory.as_deref().map(directory::Directory::create).transpose()?;
        let chain = Chain::new(Arc::new(storage));
        if chain.find_head()?.is_some() {
            return Ok(false);
        }
        bucket::require_conditional_writes(&*chain.bucket)?;
        chain.bucket.put(bucket::NEW, vec!["a server may begin this archive\n".into()])()?;
        Ok(true)
    }

    /// Has each read ride out an outage of up to a minute, and call `on_wait` when it begins to wait.
    #[must_use]
    pub fn patient(self, on_wait: fn(&Error)) -> Self {
        let clock = Arc::new(SystemClock(Instant::now()));
        Self { chain: self.chain.with(Patience { clock, on_wait }) }
    }

    /// Whose archive it is, and what can be restored. It reads only a few objects.
    pub fn status(&self) -> Result<Status, Error> {
        inspect::status(&self.chain)
    }

    /// Reads every object that is kept, and checks it as a restore would.
    pub fn verify(&self) -> Result<Verified, Error> {
        inspect::verify(&self.chain)
    }

    /// Makes a store in `directory`, which must hold no data. The store has a new identity, so it
    /// needs an archive of its own. After an error, the directory holds no data.
    pub fn restore(&self, at: At, directory: &Path) -> Result<Restored, Error> {
        EmptyDirectory::check(directory)?;
        let Rebuilt { rebuild, newest, .. } = restore::rebuild(&self.chain, at, &Keep::Everything)?;
        let version = rebuild.summary().version;
        let passed = Version::new(newest.version).unwrap_or(Version::MAX);
        let summary = rebuild.install(EmptyDirectory::take(directory)?, passed)?;
        Ok(Restored { version, newest: newest.into(), summary })
    }

    /// Reads the changes that `query` asks for, newest first. It reads the archive from its start, and
    /// holds the matching keys and all of the result in memory.
    pub fn history(&self, query: &History) -> Result<Vec<Event>, Error> {
        history::read(&self.chain, query)
    }

    /// Reads the keys under `prefix`. It keeps only their values in memory.
    pub fn read_prefix(&self, at: At, prefix: &str) -> Result<Past, Error> {
        let replica = restore::rebuild(&self.chain, at, &Keep::Prefix(prefix.to_owned()))?;
        let version = replica.rebuild.summary().version;
        let time = if let At::Time(time) = at { Some(time) } else { None };
        Ok(Past { version, entries: replica.rebuild.into_entries(time) })
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Archive").field(&self.chain.bucket.url()).finish()
    }
}
