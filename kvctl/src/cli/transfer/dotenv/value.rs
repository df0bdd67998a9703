//! From a value as it is written to the one that is meant.
//!
//! Some libraries replace `$NAME` and `${NAME}`, and others do not. So a file that refers to one of its
//! own names is refused until the user says which kind wrote it. kvctl's environment is never read.

use std::collections::HashMap;

use super::syntax::{Quoting, Raw};

/// References to references can spell a huge value in a few lines.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

const AMBIGUOUS: &str = "it refers to a name that the file defines; pass --expand to put in that \
                         value, or --no-expand to keep the $";
const UNDEFINED: &str = "it refers to a name that no earlier line defines; define that, or put the \
                         value in single quotes";
const UNSUPPORTED: &str = "only $NAME, ${NAME} and ${NAME:-DEFAULT} can be expanded";
const WINDOWS_PATH: &str = "it looks like a Windows path, but in double quotes \\n, \\r and \\t \
                            are escapes; put it in single quotes";

/// Whether references are replaced by their values.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli::transfer) enum Expansion {
    Undecided,
    On,
    Off,
}

pub(super) struct Values<'a> {
    expansion: Expansion,
    /// Every name in the file, with its value so far.
    names: HashMap<&'a str, Option<String>>,
    expanded_bytes: usize,
}

impl<'a> Values<'a> {
    pub(super) fn new(expansion: Expansion, names: impl Iterator<Item = &'a str>) -> Self {
        Self { expansion, names: names.map(|name| (name, None)).collect(), expanded_bytes: 0 }
    }

    /// Gives `name` the value that `raw` stands for, and returns that.
    pub(super) fn assign(&mut self, name: &'a str, raw: Raw) -> Result<String, &'static str> {
        let value = match raw.quoting {
            Quoting::Literal => Ok(raw.text.to_owned()),
            Quoting::Escaped(quote) => {
                Ok(raw.text.replace(&format!("\\{quote}"), &quote.to_string()))
            }
            Quoting::Double if is_path_with_escapes(raw.text) => Err(WINDOWS_PATH),
            Quoting::Bare | Quoting::Double => self.interpret(raw),
        };
        self.names.insert(name, value.clone().ok());
        value
    }

    fn interpret(&mut self, Raw { mut text, quoting }: Raw) -> Result<String, &'static str> {
        let mut value = String::new();
        while let Some(at) = text.find(['\\', '$']) {
            let (special, rest) = text[at..].split_at(1);
            value += &text[..at];
            let replacement = match (special, quoting) {
                ("$", _) => self.reference(rest)?,
                (_, Quoting::Double) => escape(rest).map(|it| (it, &rest[1..])),
                _ if self.expansion == Expansion::On => rest.strip_prefix('$').map(|it| ("$", it)),
                _ => None,
            };
            let (meant, rest) = replacement.unwrap_or((special, rest));
            value += meant;
            text = rest;
            if self.expanded_bytes + value.len() > MAX_EXPANDED_BYTES {
                return Err("with this value, the file expands to over 64 MiB");
            }
        }
        self.expanded_bytes += value.len();
        Ok(value + text)
    }

    /// What the `$` before `text` stands for, with the text after the reference. `None` keeps the `$`.
    fn reference<'s, 't: 's>(
        &'s self,
        text: &'t str,
    ) -> Result<Option<(&'s str, &'t str)>, &'static str> {
        let braced = text.strip_prefix('{');
        let is_in_name =
            |c: char| c.is_alphanumeric() || c == '_' || (braced.is_some() && c == '.');
        let start = braced.unwrap_or(text);
        let (name, rest) = start.split_at(start.find(|c| !is_in_name(c)).unwrap_or(start.len()));
        match self.expansion {
            Expansion::Undecided if self.names.contains_key(name) => return Err(AMBIGUOUS),
            Expansion::On if braced.is_some() || !name.is_empty() => {}
            _ => return Ok(None),
        }
        let known = self.names.get(name).and_then(Option::as_deref);
        let (modifier, rest) = match braced {
            Some(_) => rest.split_once('}').ok_or(UNSUPPORTED)?,
            None => ("", rest),
        };
        let value = match modifier.strip_prefix(":-") {
            Some(default) if !default.contains(['$', '\\']) => {
                known.filter(|it| !it.is_empty()).unwrap_or(default)
            }
            _ if modifier.is_empty() => known.ok_or(UNDEFINED)?,
            _ => return Err(UNSUPPORTED),
        };
        Ok(Some((value, rest)))
    }
}

/// What the backslash before `text` and its first character stand for in double quotes.
fn escape(text: &str) -> Option<&str> {
    match text.get(..1)? {
        "n" => Some("\n"),
        "r" => Some("\r"),
        "t" => Some("\t"),
        itself @ ("\\" | "\"" | "'" | "`" | "$" | "!") => Some(itself),
        _ => None,
    }
}

/// Whether `text` starts like `C:\`, with a single backslash, and would get a control character.
fn is_path_with_escapes(text: &str) -> bool {
    let has_drive = matches!(text.as_bytes(), [drive, b':', b'\\', next, ..]
        if drive.is_ascii_alphabetic() && *next != b'\\');
    has_drive
        && text.split(r"\\").any(|part| [r"\n", r"\r", r"\t"].iter().any(|it| part.contains(it)))
}
