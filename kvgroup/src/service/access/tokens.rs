//! The tokens file: a line `[NAME:] TOKEN read|write|metrics|admin [PREFIX]` for each grant.
//!
//! A line that could be read in two ways is refused, since one of the two would grant too much.
//! Tokens are kept and looked up by their SHA-256. The time of a lookup can then tell only of a hash,
//! from which no token can be worked out.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kv::Key;
use sha2::{Digest, Sha256};

use kv::wire::text_reader;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The name is stored with each of its token's writes.
const MAX_NAME_BYTES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Level {
    Read,
    Write,
    /// The metrics and the status, and no key.
    Metrics,
    Admin,
}

impl Level {
    fn parse(word: &str) -> Option<Self> {
        let all = [Self::Read, Self::Write, Self::Metrics, Self::Admin];
        all.into_iter().find(|level| level.word().eq_ignore_ascii_case(word))
    }

    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Metrics => "metrics",
            Self::Admin => "admin",
        }
    }

    pub(super) fn includes(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Admin, _) | (Self::Write, Self::Read))
    }
}

/// What a caller has shown. A token itself is not kept, only its SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Credential {
    Token([u8; 32]),
    Certificate(Certificate),
}

/// A client certificate that TLS has verified, as the SHA-256 of its common name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Certificate([u8; 32]);

impl Credential {
    pub(super) fn token(token: &[u8]) -> Self {
        Self::Token(hash(token))
    }
}

impl Certificate {
    pub(crate) fn named(common_name: &[u8]) -> Self {
        Self(hash(common_name))
    }
}

#[derive(Default)]
pub(crate) struct Tokens {
    grants: HashMap<Credential, Vec<Grant>>,
    /// Several tokens may have one name, as while one replaces another.
    names: HashMap<Credential, Key>,
}

#[derive(Clone)]
pub(super) struct Grant {
    pub(super) level: Level,
    pub(super) prefix: String,
}

/// None of these quotes the file, since any word of it may be a token.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TokensError {
    #[error("cannot read the tokens in {0:?}: {1}")]
    Read(PathBuf, #[source] io::Error),
    #[error("{0:?}, line {1}: {2}; a line is [NAME:] TOKEN read|write|metrics|admin [PREFIX]")]
    Line(PathBuf, usize, &'static str),
    #[error("{0:?} has no grant, so nobody could use the server; add a line such as TOKEN admin")]
    Empty(PathBuf),
}

pub(super) fn hash(token: &[u8]) -> [u8; 32] {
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
        let mut tokens = Self::default();
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            tokens.add_line(line).map_err(|fault| (number, fault))?;
        }
        tokens.add_certificates();
        Ok(tokens)
    }

    /// Lets a certificate stand for all the tokens that have its name.
    fn add_certificates(&mut self) {
        for (token, name) in self.names.clone() {
            let certificate = Credential::Certificate(Certificate::named(name.as_bytes()));
            let grants = self.grants[&token].clone();
            self.grants.entry(certificate).or_default().extend(grants);
            self.names.insert(certificate, name);
        }
    }

    fn add_line(&mut self, line: &str) -> Result<(), &'static str> {
        let mut words = line.split_whitespace().take_while(|word| *word != "#").peekable();
        let Some(first) = words.next().filter(|word| !word.starts_with('#')) else { return Ok(()) };
        // Before a level, a word that ends in a colon is a token, as it was before there were names.
        let (name, token) = if let Some(name) = first.strip_suffix(':')
            && let Some(token) = words.next_if(|word| Level::parse(word).is_none())
        {
            (Some(parse_name(name)?), token)
        } else {
            (None, first)
        };
        if token.starts_with('#') || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("the token starts with #, or has a character that is not visible ASCII");
        }
        let token = Credential::token(token.as_bytes());
        self.grants.entry(token).or_default().push(parse_grant(words)?);
        match name {
            Some(name) if *self.names.entry(token).or_insert(name.clone()) != name => {
                Err("an earlier line gives this token another name")
            }
            _ => Ok(()),
        }
    }

    /// The number of grants.
    pub(crate) fn len(&self) -> usize {
        let of_tokens = self.grants.iter().filter(|(it, _)| matches!(it, Credential::Token(_)));
        of_tokens.map(|(_, grants)| grants.len()).sum()
    }

    pub(super) fn grants_of(&self, credential: &Credential) -> Option<&[Grant]> {
        self.grants.get(credential).map(Vec::as_slice)
    }

    pub(super) fn name_of(&self, credential: &Credential) -> Option<&Key> {
        self.names.get(credential)
    }
}

fn parse_name(name: &str) -> Result<Key, &'static str> {
    let is_fit = name.len() <= MAX_NAME_BYTES && !name.contains(char::REPLACEMENT_CHARACTER);
    Key::new(name).ok().filter(|_| is_fit).ok_or("a name is 1 to 64 bytes of plain UTF-8 text")
}

/// `words` are those after the token.
fn parse_grant<'a>(mut words: impl Iterator<Item = &'a str>) -> Result<Grant, &'static str> {
    let level = words.next().ok_or("the token has no level after it")?;
    let level = Level::parse(level)
        .ok_or("the word after the token is not read, write, metrics or admin")?;
    let prefix = words.next().unwrap_or_default();
    if prefix.starts_with('#') {
        // Read as a comment, a prefix would grant every key.
        return Err(
            "the word after the level could be a prefix or a comment; start a comment with \"# \"",
        );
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
        return Err(
            "there is more than one word after the level; give each prefix a line of its own",
        );
    }
    Ok(Grant { level, prefix: prefix.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_blank_lines_and_stray_spaces_are_passed_over() {
        let tokens =
            Tokens::parse(b"#x\r\n\r\n  a \t write  app/ # ours\r\na READ\rb admin").unwrap();
        let grants = tokens.grants_of(&Credential::token(b"a")).unwrap();
        let grants: Vec<_> = grants.iter().map(|grant| (grant.level, &*grant.prefix)).collect();
        assert_eq!(grants, [(Level::Write, "app/"), (Level::Read, "")]);
        assert_eq!(tokens.len(), 3);
    }

    #[test]
    fn a_first_word_with_a_colon_is_a_name_unless_a_level_follows() {
        let text =
            "ada: a read x/\na write y/\nada: b admin\nzoë: c: read\nabc: read\nd: READ write";
        let tokens = Tokens::parse(text.as_bytes()).unwrap();
        for (token, name, prefix) in [
            ("a", Some("ada"), "x/"),
            ("b", Some("ada"), ""),
            ("c:", Some("zoë"), ""),
            ("abc:", None, ""),
            ("d:", None, "write"),
        ] {
            let token = Credential::token(token.as_bytes());
            assert_eq!(tokens.name_of(&token).map(Key::as_str), name);
            assert_eq!(tokens.grants_of(&token).unwrap()[0].prefix, prefix);
        }
    }

    #[test]
    fn a_doubtful_line_is_named_and_never_widens_a_grant() {
        for line in [
            "a",
            "a reed",
            "ada: a",
            ": a read",
            "ada: #a read",
            "other: ok read",
            &format!("{}: a read", "n".repeat(MAX_NAME_BYTES + 1)),
            "a admin x/",
            "a metrics x/",
            "a read #x",
            "a read x/*",
            "a read x y",
            "é read",
            "a read \x07",
        ] {
            let text = format!("first: ok read\r\n\n{line}\n");
            assert!(matches!(Tokens::parse(text.as_bytes()), Err((3, _))), "{line}");
        }
    }
}
