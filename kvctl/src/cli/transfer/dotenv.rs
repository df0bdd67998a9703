//! `.env` files: lines of `NAME=VALUE`.
//!
//! No two programs read them quite alike, so this takes the reading that changes a value least.
//! Nothing is expanded, `#` starts a comment only after a space, and a backslash is an escape only
//! in double quotes. These files hold secrets, so a fault names its line and never quotes it.

use std::io::Read;
use std::path::Path;

use adotenv::{BareKeys, DiagnosticCode, Dialect, ItemKind, KeySyntax, LineIndex, Whitespace};
use indicatif::HumanBytes;

use super::record::{Invalid, Place, Record, Sink};
use crate::failure::{Failure, Result};
use crate::lines::for_each_line;

/// The file is parsed in memory, at some 500 bytes for each line.
const MAX_FILE_BYTES: u64 = 2 << 20;

const DIALECT: Dialect = Dialect::PORTABLE
    .with_keys(KeySyntax::Unicode)
    .with_bare_keys(BareKeys::Ignore)
    .with_normalize_newlines(true)
    // This includes the byte-order mark, of which files that were joined keep one each.
    .with_whitespace(Whitespace::EcmaScript);

/// Whether a file is named like `.env`, `.env.local` or `app.env`, or opens with an assignment.
pub(super) fn recognises(path: &Path, start: &[u8]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let start = String::from_utf8_lossy(start);
    let (document, _) = adotenv::parse_with(&start, DIALECT);
    let first =
        (document.items()).find(|item| !matches!(item.kind(), ItemKind::Blank | ItemKind::Comment));
    name.ends_with(".env")
        || name.starts_with(".env.")
        || first.and_then(|item| item.entry()?.value()).is_some()
}

/// Reads the records, and says what of the file they cannot carry.
pub(super) fn read(file: impl Read, sink: Sink) -> Result<Vec<String>> {
    let text = read_text(file)?;
    let (document, _) = adotenv::parse_with(&text, DIALECT);
    let (winners, mut notes) = (document.lookup_index(), Vec::new());
    for item in document.items() {
        let (line, record) = if let Some(entry) = item.entry() {
            let (line, name) = (entry.line(), entry.key());
            match (entry.value(), winners.get_entry(name)) {
                (Some(_), Some(last)) if last.id() != entry.id() => {
                    notes.push(format!("line {line}: {name} is replaced by line {}", last.line()));
                    continue;
                }
                (Some(value), _) => (line, Ok(Record::key(name.to_owned(), value.as_bytes()))),
                (None, _) => (line, Err("it has no =")),
            }
        } else if let Some(fault) = item.diagnostic() {
            let cause = match fault.code() {
                DiagnosticCode::InvalidKey => {
                    "it is not NAME=VALUE, with a name of letters, digits, _, . and -"
                }
                // Skipping this line would take the rest of its value for further variables.
                DiagnosticCode::UnterminatedQuote => return Err(open_quote(fault.line())),
                _ if item.raw().trim_end().contains(['\r', '\n']) => {
                    return Err(open_quote(
                        LineIndex::new(&text[..item.span().start]).line_count(),
                    ));
                }
                _ => fault.message(),
            };
            (fault.line(), Err(cause))
        } else {
            continue;
        };
        sink(Place::Line(line as u64), record.map_err(|cause| Invalid(cause.to_owned())))?;
    }
    Ok(notes)
}

fn read_text(file: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(Failure::usage)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let limit = HumanBytes(MAX_FILE_BYTES);
        return Err(Failure::usage(format!("it is over the limit of {limit} for a .env file")));
    }
    // This names the first line that is not text.
    for_each_line(bytes.as_slice(), MAX_FILE_BYTES, |_, _| Ok(()))?;
    String::from_utf8(bytes).map_err(Failure::usage)
}

fn open_quote(line: usize) -> Failure {
    Failure::usage(format!("line {line}: its quote is not closed where the value ends"))
}
