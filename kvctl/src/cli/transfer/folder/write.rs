//! Writing keys as files, and never outside the folder.
//!
//! The kernel is never given a key as a path. Each name is opened relative to its parent's handle,
//! without following a link, so the promise holds even if the folder changes meanwhile. A file is
//! written under another name and then renamed: a reader sees all of one value, and a hard link
//! to the old file is not written through.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use crate::wire::Name;
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, fchmod, mkdirat, open, openat, renameat, statat, unlinkat,
};
use rustix::io::Errno;

use super::is_reserved;
use crate::cli::failure::{Failure, Result};
use crate::cli::spool::Spool;
use crate::cli::transfer::record::Record;
use crate::cli::{output, progress};

const MAX_NAME_BYTES: usize = 255;
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Writes the keys, which are in byte order, under their names without `prefix`. It gives the
/// number of files, and the keys that cannot be files, any of which stops it unless `skip_invalid`.
pub(in crate::cli::transfer) fn write(
    folder: &Path,
    spool: &mut Spool<Record>,
    prefix: &str,
    skip_invalid: bool,
) -> Result<(u64, Vec<String>)> {
    let unusable = |error: io::Error| {
        Failure::usage(format!("cannot use {} as a folder: {error}", folder.display()))
    };
    let open_root = || open(folder, FOLDER, Mode::empty()).map_err(io::Error::from);
    let existing = match open_root() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        root => Some(root.map_err(unusable)?),
    };
    let unfit = find_unfit(existing.as_ref(), spool, prefix)?;
    let faults = Vec::from_iter(
        unfit.iter().map(|(key, cause)| format!("key {}: {cause}", output::quoted(key))),
    );
    if !faults.is_empty() && !skip_invalid {
        let message = format!(
            "nothing was exported: keys that cannot be files: {}; pass --skip-invalid for the \
             rest, or use another --format",
            faults.len()
        );
        return Err(Failure { faults, ..Failure::usage(message) });
    }

    let root = fs::create_dir_all(folder).and_then(|()| open_root()).map_err(unusable)?;
    let bar = progress::counting("files", None);
    for_each_key(spool, prefix, |key, path, value| {
        if let Some(path) = path.filter(|_| !unfit.contains_key(key)) {
            replace(&root, path, value).map_err(|error| {
                let done = bar.position();
                Failure::unfinished(format!("after {done} files, cannot write {path:?}: {error}"))
            })?;
            bar.inc(1);
        }
        Ok(())
    })?;
    Ok((bar.position(), faults))
}

/// Calls `each` with a key, its path if it has one, and its value.
fn for_each_key(
    spool: &mut Spool<Record>,
    prefix: &str,
    mut each: impl FnMut(&Name, Option<&str>, &[u8]) -> Result,
) -> Result {
    spool.replay(|record| match &record {
        Record::Key { key, value, .. } => {
            let path = key.as_plain().map(|key| key.strip_prefix(prefix).unwrap_or(key));
            each(key, path, value.as_bytes())
        }
        Record::Entry { .. } => Ok(()),
    })
}

/// The keys that cannot be files, each with the cause. Of `a` and `a/b` that is `a`.
fn find_unfit(
    root: Option<&OwnedFd>,
    spool: &mut Spool<Record>,
    prefix: &str,
) -> Result<BTreeMap<Name, String>> {
    // Earlier keys that the present one starts with. In byte order, one that it does not start
    // with is not the start of any later key either.
    let (mut starts, mut unfit) = (Vec::<String>::new(), BTreeMap::new());
    for_each_key(spool, prefix, |name, path, _| {
        let (Some(key), Some(path)) = (name.as_plain(), path) else {
            unfit.insert(name.clone(), "no path can name it".to_owned());
            return Ok(());
        };
        let checked = check_path(path).map_err(io::Error::other);
        let checked = checked.and_then(|()| root.map_or(Ok(()), |root| check_room(root, path)));
        if let Err(cause) = checked {
            unfit.insert(name.clone(), cause.to_string());
            return Ok(());
        }
        starts.retain(|start| key.starts_with(start));
        for start in starts.extract_if(.., |start| key[start.len()..].starts_with('/')) {
            unfit.insert(start.into(), format!("{key:?} needs a folder of that name"));
        }
        starts.push(key.to_owned());
        Ok(())
    })?;
    Ok(unfit)
}

fn check_path(path: &str) -> Result<(), String> {
    path.split('/').try_for_each(|name| match name {
        "" => Err(format!("its path {path:?} has an empty name, before or after a /")),
        _ if name == "." || is_reserved(name.as_bytes()) => {
            Err(format!("the name {name:?} is reserved"))
        }
        _ if name.len() > MAX_NAME_BYTES => {
            Err(format!("it has a name of over {MAX_NAME_BYTES} bytes"))
        }
        _ => Ok(()),
    })
}

/// Fails if something that is already there stands in the way of a file at `path`.
fn check_room(root: &OwnedFd, path: &str) -> io::Result<()> {
    let parent = open_parent(root, path, false);
    match parent.and_then(|(parent, name)| mode_of(&parent, name, FileType::RegularFile)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// Opens the folder that holds `path`, and gives it with the file's name.
fn open_parent<'a>(root: &OwnedFd, path: &'a str, create: bool) -> io::Result<(OwnedFd, &'a str)> {
    let (mut parent, mut rest) = (root.try_clone()?, path);
    while let Some((name, below)) = rest.split_once('/') {
        if mode_of(&parent, name, FileType::Directory)?.is_none() && create {
            mkdirat(&parent, name, Mode::from_raw_mode(0o777))?;
        }
        (parent, rest) = (openat(&parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?, below);
    }
    Ok((parent, rest))
}

/// The permissions of `name`, which must be absent or of the `wanted` type.
fn mode_of(parent: &OwnedFd, name: &str, wanted: FileType) -> io::Result<Option<Mode>> {
    let mode = match statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => return Ok(None),
        stat => stat?.st_mode,
    };
    let found = match FileType::from_raw_mode(mode) {
        found if found == wanted => return Ok(Some(Mode::from_raw_mode(mode & 0o777))),
        FileType::Symlink => "symbolic link",
        FileType::Directory => "folder",
        FileType::RegularFile => "file",
        _ => "special file",
    };
    Err(io::Error::other(format!("the {found} {name:?} is in the way")))
}

/// Writes a file, with the permissions of the one that it replaces.
fn replace(root: &OwnedFd, path: &str, value: &[u8]) -> io::Result<()> {
    let (parent, name) = open_parent(root, path, true)?;
    let mode = mode_of(&parent, name, FileType::RegularFile)?;
    // A reserved name, so that no key has it, and an import passes over one that was left behind.
    let draft = format!("..kvctl-{:x}", fastrand::u64(..));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = openat(&parent, &draft, flags, mode.unwrap_or(Mode::from_raw_mode(0o666)))?;
    let finish = || {
        // The umask has been applied to it.
        mode.map_or(Ok(()), |mode| fchmod(&file, mode))?;
        File::from(file).write_all(value)?;
        Ok(renameat(&parent, &draft, &parent, name)?)
    };
    finish().inspect_err(|_| {
        let _ = unlinkat(&parent, &draft, AtFlags::empty());
    })
}
