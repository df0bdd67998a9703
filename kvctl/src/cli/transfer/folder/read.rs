//! Reading a folder, in the order of its names.
//!
//! Symbolic links are followed, but only within the folder, so that a link in somebody else's
//! repository cannot upload a private file. Links to folders are not followed from within one
//! another, since a few dozen such links can spell billions of paths.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::{is_litter, is_reserved};
use crate::cli::failure::Result;
use crate::cli::input::unreadable;
use crate::cli::transfer::record::{Invalid, Origin, Record, Sink};

/// Judges a file by its name and size before it is read. The outer error ends the import.
type Admit<'a> = &'a dyn Fn(&str, u64) -> Result<Result<(), Invalid>>;

/// Reads the records, and says what it passed over.
pub(in crate::cli::transfer) fn read(
    folder: &Path,
    admit: Admit,
    sink: Sink,
) -> Result<Vec<String>> {
    let cannot_read = |error| unreadable(&folder.display().to_string(), &error);
    let root = folder.canonicalize().map_err(cannot_read)?;
    fs::read_dir(&root).map_err(cannot_read)?;
    let mut walk =
        WalkDir::new(&root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    // The depth of the link to a folder that the walk is in.
    let (mut linked_at, mut notes) = (None, Vec::new());
    while let Some(step) = walk.next() {
        let (path, depth) = match &step {
            Ok(entry) => (entry.path(), entry.depth()),
            Err(error) => (error.path().unwrap_or(&root), error.depth()),
        };
        let name = path.strip_prefix(&root).unwrap_or(path);
        let is_folder = step.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
        linked_at = linked_at.filter(|&link| link < depth);
        let file_name = name.file_name().unwrap_or_default().as_bytes();
        if is_reserved(file_name) || (is_litter(file_name) && !is_folder) {
            notes.push(format!("passed over {name:?}, which is not configuration"));
        } else {
            let record = match &step {
                Err(error) => Err(walk_fault(error)),
                Ok(entry) if entry.path_is_symlink() && !is_within(&root, path) => {
                    Err(Invalid("it is a link out of the folder; copy what it points to".into()))
                }
                Ok(entry) if !is_folder => file(entry, name, admit)?,
                Ok(entry) if !entry.path_is_symlink() => continue,
                Ok(_) if linked_at.is_some() => {
                    Err(Invalid("it is a link to a folder, inside another such link".into()))
                }
                Ok(_) => {
                    linked_at = Some(depth);
                    continue;
                }
            };
            sink(Origin::File(name), record)?;
        }
        if is_folder {
            walk.skip_current_dir();
        }
    }
    Ok(notes)
}

/// Where the folder and each link in it lead. Kubernetes and deployment tools replace many files at
/// once by switching a link, so a reading is of one state if this is the same before and after it.
pub(in crate::cli::transfer) fn links(folder: &Path) -> Vec<Option<PathBuf>> {
    let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let walk =
        walk.filter_entry(|it| it.path_is_symlink() || !is_reserved(it.file_name().as_bytes()));
    let links = walk.flatten().filter(DirEntry::path_is_symlink).map(DirEntry::into_path);
    links.chain([folder.to_owned()]).map(|link| link.canonicalize().ok()).collect()
}

fn is_within(root: &Path, link: &Path) -> bool {
    link.canonicalize().is_ok_and(|target| target.starts_with(root))
}

fn walk_fault(error: &walkdir::Error) -> Invalid {
    Invalid(match error.io_error() {
        None => "it is a link to a folder that holds it".to_owned(),
        Some(cause) if error.path().is_some_and(Path::is_symlink) => {
            format!("it is a link that cannot be followed: {cause}")
        }
        Some(cause) => format!("it cannot be read: {cause}"),
    })
}

fn file(entry: &DirEntry, name: &Path, admit: Admit) -> Result<Result<Record, Invalid>> {
    let Some(name) = name.to_str() else { return Ok(Err(Invalid("its name is not UTF-8".into()))) };
    let size = match entry.metadata() {
        Ok(metadata) if metadata.is_file() => metadata.len(),
        Ok(_) => return Ok(Err(Invalid("it is a pipe, a socket or a device".into()))),
        Err(error) => return Ok(Err(walk_fault(&error))),
    };
    Ok(admit(name, size)?.and_then(|()| {
        let mut bytes = Vec::new();
        match File::open(entry.path()).and_then(|file| file.take(size + 1).read_to_end(&mut bytes))
        {
            Ok(read) if read as u64 == size => Ok(Record::key(name.to_owned(), &bytes)),
            Ok(_) => Err(Invalid("its size changed while it was read".into())),
            Err(error) => Err(Invalid(format!("it cannot be read: {error}"))),
        }
    }))
}
