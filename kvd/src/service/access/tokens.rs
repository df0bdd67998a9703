//! The tokens file: a line `TOKEN read|write|metrics|admin [PREFIX]` for each grant.
//!
//! A line that could be read in two ways is refused, since one of the two would grant too much.
//! Tokens are kept and looked up by their SHA-256. The time of a lookup can then tell only of a hash,
//! from which no token can be worked out.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::wire::text_reader;

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Level {
    Read,
    Write,
    /// The metrics and the status, and no key.
    Metrics,
    Admin,
}

impl Level {
    pub(super) fn includes(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Admin, _) | (Self::Write, Self::Read))
    }
}

/// The SHA-256 of a token. The token itself is not kept.
pub(super) type TokenHash = [u8; 32];

pub(crate) struct Tokens(HashMap<TokenHash, Vec<Grant>>);

pub(super) struct Grant {
    pub(super) level: Level,
    pub(super) prefix: String,
}

/// None of these quotes the file, since any word of it may be a token.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TokensError {
    #[error("cannot read the tokens in {0:?}: {1}")]
    Read(PathBuf, #[source] io::Error),
    #[error("{0:?}, line {1}: {2}; a line is TOKEN read|write|metrics|admin [PREFIX]")]
    Line(PathBuf, usize, &'static str),
    #[error("{0:?} has no grant, so nobody could use the server; add a line such as TOKEN admin")]
    Empty(PathBuf),
}

pub(super) fn hash(token: &[u8]) -> TokenHash {
    Sha256::digest(token).into()
}

impl Tokens {
    pub(crate) fn load(path: &Path) -> Result<Self, TokensError> {
        let mut bytes = Vec::new();
        let read = File::open(path)
            .and_then(|file| text_reader(file).take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        match read {
            Ok(length) if length as u64 <= MAX_FILE_BYTES => Self::parse(&bytes)
                .map_err(|(line, fault)| TokensError::Line(path.to_owned(), line, fault)),
            Ok(_) => Err(TokensError::Read(path.to_owned(), io::Error::other("it is over 1 MiB"))),
            Err(error) => Err(TokensError::Read(path.to_owned(), error)),
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self, (usize, &'static str)> {
        let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        let mut grants = HashMap::<_, Vec<_>>::new();
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            if let Some((token, grant)) = parse_line(line).map_err(|fault| (number, fault))? {
                grants.entry(token).or_default().push(grant);
            }
        }
        Ok(Self(grants))
    }

    /// The number of grants.
    pub(crate) fn len(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub(super) fn grants_of(&self, token: &TokenHash) -> Option<&[Grant]> {
        self.0.get(token).map(Vec::as_slice)
    }
}

fn parse_line(line: &str) -> Result<Option<(TokenHash, Grant)>, &'static str> {
    let mut words = line.split_whitespace().take_while(|word| *word != "#");
    let Some(token) = words.next().filter(|word| !word.starts_with('#')) else { return Ok(None) };
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("the token has a character that is not visible ASCII");
    }
    let level = match words.next().map(str::to_ascii_lowercase).as_deref() {
        Some("read") => Level::Read,
        Some("write") => Level::Write,
        Some("metrics") => Level::Metrics,
        Some("admin") => Level::Admin,
        Some(_) => return Err("the second word is not read, write, metrics or admin"),
        None => return Err("the token has no level after it"),
    };
    let prefix = words.next().unwrap_or_default();
    if prefix.starts_with('#') {
        // Read as a comment, a prefix would grant every key.
        return Err("the third word could be a prefix or a comment; start a comment with \"# \"");
    }
    if prefix.ends_with('*') {
        return Err("a prefix takes no wildcard; leave out the *");
    }
    if matches!(level, Level::Metrics | Level::Admin) && !prefix.is_empty() {
        return Err("metrics and admin take no prefix");
    }
    if prefix.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER) {
        return Err("the prefix is not plain UTF-8 text");
    }
    if words.next().is_some() {
        return Err("there are more than three words; give each prefix a line of its own");
    }
    Ok(Some((hash(token.as_bytes()), Grant { level, prefix: prefix.to_owned() })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_blank_lines_and_stray_spaces_are_passed_over() {
        let tokens =
            Tokens::parse(b"#x\r\n\r\n  a \t write  app/ # ours\r\na READ\rb admin").unwrap();
        let grants = tokens.grants_of(&hash(b"a")).unwrap();
        let grants: Vec<_> = grants.iter().map(|grant| (grant.level, &*grant.prefix)).collect();
        assert_eq!(grants, [(Level::Write, "app/"), (Level::Read, "")]);
        assert_eq!(tokens.len(), 3);
    }

    #[test]
    fn a_doubtful_line_is_named_and_never_widens_a_grant() {
        for line in [
            "a",
            "a reed",
            "a admin x/",
            "a metrics x/",
            "a read #x",
            "a read x/*",
            "a read x y",
            "é read",
            "a read \x07",
        ] {
            let text = format!("ok read\r\n\n{line}\n");
            assert!(matches!(Tokens::parse(text.as_bytes()), Err((3, _))), "{line}");
        }
    }
}
