//! What is particular to an archive in a directory.
//!
//! A bucket either answers or fails. A path can also quietly come to mean an empty directory, when its
//! volume is not mounted. An owner would find no fence there, and write to the wrong disk. So once the
//! directory has been seen to hold an archive, every request checks that it still does.

// Only a server writes.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::bucket::PROBE;

pub(super) struct Directory {
    /// Absolute, and without `..`, which no object's name may have.
    pub(super) path: PathBuf,
    has_held_archive: AtomicBool,
}

impl Directory {
    pub(super) fn new(text: &str) -> io::Result<Self> {
        // A shell would have expanded the one, and a path joiner has mangled the other.
        if text.starts_with('~') || text.to_ascii_lowercase().starts_with("s3:") {
            let cure = "write a bucket as s3://bucket/prefix, and a home directory in full";
            return Err(io::Error::other(cure));
        }
        let path = path::absolute(text)?;
        let steps: Vec<_> = path.components().collect();
        let last_up = steps.iter().rposition(|it| *it == Component::ParentDir);
        let (first, rest) = steps.split_at(last_up.map_or(1, |index| index + 1));
        let mut path = PathBuf::from_iter(first).canonicalize()?;
        path.extend(rest);
        Ok(Self { path, has_held_archive: AtomicBool::new(false) })
    }

    /// Makes it durable, and private to its owner as a data directory is.
    pub(super) fn create(&self) -> io::Result<()> {
        let missing = self.path.ancestors().take_while(|it| !it.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        self.path.ancestors().skip(1).take(missing).try_for_each(|it| File::open(it)?.sync_all())
    }

    pub(super) fn is_inside(&self, other: &Path) -> bool {
        // Either may be yet to be made.
        let resolve = |path: &Path| {
            let path = path::absolute(path).ok()?;
            path.ancestors()
                .find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)))
        };
        resolve(&self.path).zip(resolve(other)).is_some_and(|(this, other)| this.starts_with(other))
    }

    pub(super) fn require_present(&self) -> io::Result<()> {
        self.path.metadata()?;
        if self.path.join(PROBE).try_exists()? {
            self.has_held_archive.store(true, Relaxed);
        } else if self.has_held_archive.load(Relaxed) {
            return Err(io::Error::other("the archive has gone from it; is its volume mounted?"));
        }
        Ok(())
    }

    /// Makes the name of an object durable. Its bytes were before it got that.
    pub(super) fn sync_name(&self, name: &str) -> io::Result<()> {
        File::open(self.path.join(name).parent().unwrap_or(&self.path))?.sync_all()
    }
}
