//! `.env` files: lines of `NAME=VALUE`.
//!
//! No two programs read them quite alike. This reads what the common libraries write, and where they
//! disagree it keeps the text or names the line. [`syntax`] finds the statements, and [`value`] undoes
//! escapes and expands references. These files hold secrets, so a fault never quotes its line.

mod syntax;
mod value;

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use indicatif::HumanBytes;

use super::record::{Invalid, Origin, Record, Sink};
use crate::cli::failure::{Failure, Result};
use crate::cli::lines::for_each_line;
use syntax::{Statement, Statements};
pub(super) use value::Expansion;
use value::Values;

/// The file is parsed in memory.
const MAX_FILE_BYTES: u64 = 2 << 20;

/// Whether a file is named like `.env`, `.env.local` or `app.env`, or opens with an assignment.
pub(super) fn recognises(path: &Path, start: &[u8]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let start = String::from_utf8_lossy(start).replace('\r', "\n");
    name.ends_with(".env")
        || name.starts_with(".env.")
        || Statements::new(&start).next().is_some_and(|first| first.name.is_some())
}

/// Reads the records, and says what of the file they cannot carry.
pub(super) fn read(file: impl Read, expansion: Expansion, sink: Sink) -> Result<Vec<String>> {
    let text = read_text(file)?;
    let last_lines: HashMap<_, _> =
        Statements::new(&text).filter_map(|it| Some((it.name?, it.line))).collect();
    let (mut values, mut notes) = (Values::new(expansion, last_lines.keys().copied()), Vec::new());
    for Statement { line, name, value } in Statements::new(&text) {
        let record = match (name, value) {
            (_, Err(syntax::OPEN_QUOTE)) => {
                // To skip this line would take the rest of its value for further variables.
                return Err(Failure::usage(format!("line {line}: {}", syntax::OPEN_QUOTE)));
            }
            (_, Err(fault)) => Err(fault),
            (None, Ok(_)) => Err(syntax::NO_ASSIGNMENT),
            (Some(name), Ok(raw)) => match values.assign(name, raw) {
                Ok(_) if last_lines[name] != line => {
                    notes.push(format!(
                        "line {line}: {name} is replaced by line {}",
                        last_lines[name]
                    ));
                    continue;
                }
                Ok(value) => {
                    if expansion == Expansion::Undecided && raw.has_braced_reference() {
                        notes.push(format!("line {line}: its ${{...}} is stored as it is written"));
                    }
                    Ok(Record::key(name.to_owned(), value.as_bytes()))
                }
                Err(fault) => Err(fault),
            },
        };
        sink(Origin::Line(line), record.map_err(|fault| Invalid(fault.to_owned())))?;
    }
    Ok(notes)
}

/// The file, with LF for each line end.
fn read_text(file: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(Failure::usage)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let limit = HumanBytes(MAX_FILE_BYTES);
        return Err(Failure::usage(format!("it is over the limit of {limit} for a .env file")));
    }
    // This names the first line that is not text.
    for_each_line(bytes.as_slice(), MAX_FILE_BYTES, |_, _| Ok(()))?;
    let text = String::from_utf8(bytes).map_err(Failure::usage)?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each line's record or fault, or `None` if the whole file is refused.
    fn parse(text: &str, expansion: Expansion) -> Option<Vec<Result<Record, String>>> {
        let mut records = Vec::new();
        let read = read(text.as_bytes(), expansion, &mut |_, record| {
            records.push(record.map_err(|Invalid(fault)| fault));
            Ok(())
        });
        read.ok().map(|_| records)
    }

    /// A value as each of the common writers would quote it, if that one can.
    fn spellings(value: &str) -> Vec<String> {
        let escaped = |special: &str| -> String {
            let spell = |c: char| if special.contains(c) { format!("\\{c}") } else { c.into() };
            value.chars().map(spell).collect()
        };
        let go = format!("\"{}\"", escaped("\\\"!$`").replace('\n', "\\n"));
        let shell = format!("\"{}\"", escaped("\\\"$`"));
        let node = (!value.contains(['`', '\\'])).then(|| format!("`{value}`"));
        let python = (!value.contains(['\\', '\n'])).then(|| format!("'{}'", escaped("'")));
        let literal = (!value.contains(['\'', '#'])).then(|| format!("'{value}'"));
        [go, shell].into_iter().chain(node).chain(python).chain(literal).collect()
    }

    proptest! {
        #[test]
        fn a_quoted_value_reads_back(value in r#"[Aé n\t\n#=$!{}'"`\\]{0,12}"#) {
            for spelling in spellings(&value) {
                let records = parse(&format!("A={spelling}\nZ=z"), Expansion::Undecided);
                let expected = [("A", &*value), ("Z", "z")]
                    .map(|(name, value)| Ok(Record::key(name, value.as_bytes())));
                prop_assert_eq!(records, Some(expected.into()), "{}", spelling);
            }
        }

        #[test]
        fn a_file_that_needs_no_choice_reads_as_without_expansion(
            text in r#"([AB]=|export |-----BEGIN|-----END|[Aé \n\r#=$:{}\['"`\\-]){0,20}"#
        ) {
            parse(&text, Expansion::On);
            let records = parse(&text, Expansion::Undecided);
            if records.iter().flatten().all(Result::is_ok) {
                prop_assert_eq!(records, parse(&text, Expansion::Off));
            }
        }
    }
}
