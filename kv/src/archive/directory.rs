//! What is particular to an archive in a directory.
//!
//! A bucket either answers or fails. A path can also quietly come to mean an empty directory, when its
//! volume is not mounted. An owner would find no fence there, and write to the wrong disk. So once the
//! directory has been seen to hold an archive, every request checks that it still does.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::bucket::PROBE;
use super::error::{Error, Result};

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
    pub(super) fn create(&self) -> Result<()> {
        let path = &self.path;
        let missing = path.ancestors().take_while(|it| !it.exists()).count();
        let sync_parents = |()| {
            path.ancestors().skip(1).take(missing).try_for_each(|it| File::open(it)?.sync_all())
        };
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        let failed = |cause| Error::Url(format!("cannot create the archive {path:?}: {cause}"));
        created.and_then(sync_parents).map_err(failed)
    }

    /// The names of the files in `folder`, or those of its folders.
    pub(super) fn list(&self, folder: &str, wants_folders: bool) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(self.path.join(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut names = Vec::new();
        for entry in entries {
            let entry = entry?;
            if entry.file_type().is_ok_and(|it| it.is_dir()) == wants_folders {
                names.extend(entry.file_name().into_string());
            }
        }
        Ok(names)
    }

    /// By default NFS remembers for up to a minute that a name is missing, which would hide a fence.
    pub(super) fn require_fresh_lookups(&self) -> Result<()> {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
        let existing = self.path.ancestors().find_map(|it| it.canonicalize().ok());
        if existing.is_some_and(|path| caches_missing_names(&mounts, &path)) {
            return Err(Error::Url(format!(
                "the archive {:?} is on an NFS mount that caches missing names, so a replaced \
                 server could give stale answers; mount it with lookupcache=positive",
                self.path
            )));
        }
        Ok(())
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

/// `mounts` is in the format of fstab. The last mount above `path` hides those before it.
fn caches_missing_names(mounts: &str, path: &Path) -> bool {
    let mount = mounts.lines().rev().find_map(|line| {
        let [_, point, kind, options, ..] = Vec::from_iter(line.split(' '))[..] else {
            return None;
        };
        path.starts_with(point.replace("\\040", " ")).then_some((kind, options))
    });
    let is_fresh = |option| matches!(option, "lookupcache=pos" | "lookupcache=none" | "noac");
    matches!(mount, Some(("nfs" | "nfs4", options)) if !options.split(',').any(is_fresh))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_nfs_mount_that_caches_missing_names_is_refused() {
        let mounts = "/dev/sda / ext4 rw 0 0\n\
                      host:/a /mnt/my\\040nas nfs4 rw,hard 0 0\n\
                      host:/b /mnt/fresh nfs rw,lookupcache=pos 0 0\n\
                      /dev/sdb /mnt/my\\040nas/local ext4 rw 0 0\n";
        let paths = ["/mnt/my nas/kv", "/mnt/my nasty", "/mnt/fresh/kv", "/mnt/my nas/local/kv"];
        let refused = paths.map(|path| caches_missing_names(mounts, path.as_ref()));
        assert_eq!(refused, [true, false, false, false]);
    }
}
