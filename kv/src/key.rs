//! Names of keys and of logs.
//!
//! A key is any bytes, since etcd's protocol allows that. Our own API can name only a *plain* key, which
//! survives a URL, a shell and a line of text unchanged.
//!
//! A key takes sixteen bytes: a short one lies in them, and a long one is a shared allocation, so that
//! the tree, the index and the history hold one copy between them.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use triomphe::ThinArc;

use crate::allocation::allocated;

pub(crate) const MAX_BYTES: usize = 1024;
const INLINE_BYTES: usize = 15;
/// A shared key's reference count and length.
const HEADER_BYTES: usize = 16;

/// The name of a key or a log: 1 to 1,024 bytes. Keys are ordered as bytes, and cheap to clone.
#[derive(Clone)]
pub struct Key(Repr);

/// Sixteen bytes. A short key lies in the tree's node, so that a lookup chases no pointer.
#[derive(Clone)]
enum Repr {
    /// Padded with zeros, which sort first. A key that ends in a zero is never inline.
    Inline([u8; INLINE_BYTES]),
    Shared(ThinArc<(), u8>),
}

/// Why some bytes cannot be a [`Key`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidKey {
    /// There are none.
    #[error("it is empty")]
    Empty,
    /// There are too many.
    #[error("it has {0} bytes, and the limit is {MAX_BYTES}")]
    TooLong(usize),
    /// They are not text.
    #[error("it is not UTF-8")]
    NotUtf8,
    /// One is a control character.
    #[error("it has the control character {0:?}")]
    ControlCharacter(char),
    /// URL libraries would rewrite it into another key.
    #[error("it has a segment that is \".\" or \"..\"")]
    DotSegment,
}

impl Key {
    /// A plain key: UTF-8, with no control character and no `.` or `..` between its slashes.
    pub fn new(name: impl AsRef<[u8]>) -> Result<Self, InvalidKey> {
        let key = Self::from_bytes(name.as_ref())?;
        check_plain(name.as_ref()).map(|()| key)
    }

    /// A key of any bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, InvalidKey> {
        match bytes.len() {
            0 => return Err(InvalidKey::Empty),
            1..=MAX_BYTES => {}
            length => return Err(InvalidKey::TooLong(length)),
        }
        if bytes.len() > INLINE_BYTES || bytes.ends_with(&[0]) {
            return Ok(Self(Repr::Shared(ThinArc::from_header_and_slice((), bytes))));
        }
        let mut inline = [0; INLINE_BYTES];
        inline[..bytes.len()].copy_from_slice(bytes);
        Ok(Self(Repr::Inline(inline)))
    }

    /// The key as bytes.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline(bytes) => {
                let padding = as_number(bytes).trailing_zeros() as usize / 8;
                &bytes[..size_of::<u128>() - padding]
            }
            Repr::Shared(shared) => &shared.slice,
        }
    }

    /// The key as text, if it is [plain](Self::new).
    pub fn as_plain(&self) -> Option<&str> {
        check_plain(self.as_bytes()).ok().map(|()| self.as_str())
    }

    /// The key as text, or just U+FFFD if it is not UTF-8. Use [`Key::as_plain`] on a key that may have
    /// come from [`Key::from_bytes`].
    pub fn as_str(&self) -> &str {
        str::from_utf8(self.as_bytes()).unwrap_or("\u{FFFD}")
    }

    /// What a copy of the key keeps alive besides its own sixteen bytes.
    pub(crate) fn heap_bytes(&self) -> u64 {
        match &self.0 {
            Repr::Inline(_) => 0,
            Repr::Shared(shared) => allocated(HEADER_BYTES + shared.slice.len()),
        }
    }
}

pub(crate) fn check_plain(bytes: &[u8]) -> Result<(), InvalidKey> {
    // Without an early exit, this is vectorised. It settles nearly every key.
    if !bytes.iter().fold(true, |all, byte| all & matches!(byte, b' '..=b'~')) {
        let text = str::from_utf8(bytes).map_err(|_| InvalidKey::NotUtf8)?;
        if let Some(control) = text.chars().find(|c| c.is_control()) {
            return Err(InvalidKey::ControlCharacter(control));
        }
    }
    let mut segments = bytes.split(|byte| *byte == b'/');
    if memchr::memchr(b'.', bytes).is_some() && segments.any(|it| matches!(it, b"." | b"..")) {
        return Err(InvalidKey::DotSegment);
    }
    Ok(())
}

/// A number that sorts as the bytes do.
#[inline]
fn as_number(bytes: &[u8; INLINE_BYTES]) -> u128 {
    let word = |at: usize| u64::from_be_bytes(std::array::from_fn(|index| bytes[at + index]));
    u128::from(word(0)) << 64 | u128::from(word(7) << 8)
}

impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Repr::Inline(left), Repr::Inline(right)) => as_number(left).cmp(&as_number(right)),
            _ => self.as_bytes().cmp(other.as_bytes()),
        }
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.as_bytes().hash(hasher);
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl FromStr for Key {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        Self::new(text)
    }
}

/// A key that is not plain is shown with escapes, such as `\xff`.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_plain() {
            Some(text) => text.fmt(f),
            None => self.as_bytes().escape_ascii().fmt(f),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_plain() {
            Some(text) => fmt::Debug::fmt(text, f),
            None => write!(f, "b\"{self}\""),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_rule_is_named() {
        assert_eq!(Key::new(""), Err(InvalidKey::Empty));
        assert_eq!(Key::new([b'k'; 1025]), Err(InvalidKey::TooLong(1025)));
        assert_eq!(Key::new(b"\xff"), Err(InvalidKey::NotUtf8));
        assert_eq!(Key::new("a\0"), Err(InvalidKey::ControlCharacter('\0')));
        assert_eq!(Key::new("a\u{85}"), Err(InvalidKey::ControlCharacter('\u{85}')));
        assert_eq!(Key::new("a/../b"), Err(InvalidKey::DotSegment));
        assert_eq!(Key::new("."), Err(InvalidKey::DotSegment));
        assert!(Key::new("/a//.../.b/").is_ok());
    }

    proptest! {
        #[test]
        fn keys_sort_as_their_bytes_do(left in "[\\x00aé]{1,20}", right in "[\\x00aé]{1,20}") {
            let keys = [&left, &right].map(|name| Key::from_bytes(name.as_bytes()).unwrap());
            prop_assert_eq!(keys[0].as_str(), &left);
            prop_assert_eq!(keys[0].cmp(&keys[1]), left.cmp(&right));
        }
    }
}
