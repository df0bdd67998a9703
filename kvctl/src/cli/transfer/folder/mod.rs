//! A folder as keys: a file's path is the key, and its bytes are the value.
//!
//! Folders of configuration also hold what belongs to other programs. An import passes over that,
//! and an export never writes there: a key `.git/config` could make Git run a command.

mod read;
mod write;

pub(super) use read::{links, read};
pub(super) use write::write;

/// Whether this is a version control system's name, or one that Kubernetes keeps for itself: in a
/// mounted ConfigMap each file is a link through `..data` into a folder such as `..2030_01_31`.
fn is_reserved(name: &[u8]) -> bool {
    [b".git".as_slice(), b".hg", b".svn"].iter().any(|it| name.eq_ignore_ascii_case(it))
        || name.starts_with(b"..")
}

/// Whether this is a backup, swap or lock file of an editor, or the notes of a file manager.
fn is_litter(name: &[u8]) -> bool {
    match name {
        [.., b'~'] | [b'.', b'#' | b'_', ..] | [b'#', .., b'#'] => true,
        [b'.', .., b'.', b's', b'w', b'a'..=b'p'] => true,
        _ => matches!(name, b".DS_Store" | b"Thumbs.db" | b"desktop.ini"),
    }
}
