//! kvctl's own format: a JSON object on each line.
//!
//! An export opens with a header and closes with a count, so one that was cut short is known. A
//! file that somebody wrote or filtered has neither.

use std::io::BufRead;

use crate::wire::{Name, Payload};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::json_array::cause;
use super::record::{self, Invalid, Origin, Record, Sink};
use crate::cli::failure::{Failure, Result};
use crate::cli::input::MAX_VALUE_BYTES;
use crate::cli::lines::for_each_line;
use crate::cli::output::{quoted, to_json};

const FORMAT: u64 = 1;
pub(super) const MAX_SEQNO: u64 = (1 << 53) - 1;
const EDITED: &str = "to import an export that was edited, remove its first and last lines";

pub(super) fn header(version: u64, prefix: &str) -> String {
    json!({"kvctl_export": FORMAT, "prefix": prefix, "version": version}).to_string()
}

pub(super) fn trailer(records: u64) -> String {
    json!({"kvctl_export_end": records}).to_string()
}

pub(super) fn line(record: &Record) -> Result<String> {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Written<'a> {
        Key {
            #[serde(flatten)]
            key: &'a Name,
            #[serde(flatten)]
            value: &'a Payload,
            #[serde(skip_serializing_if = "Option::is_none")]
            expires_at: Option<String>,
        },
        Entry {
            log: &'a str,
            seqno: u64,
            #[serde(flatten)]
            value: &'a Payload,
        },
    }

    to_json(&match record {
        Record::Key { key, value, deadline } => {
            let expires_at = deadline.map(|deadline| format!("{deadline:.3}"));
            Written::Key { key, value, expires_at }
        }
        Record::Entry { log, seqno, value } => Written::Entry { log, seqno: *seqno, value },
    })
}

/// Any line. All that `get --json` and `list --json` tell of a key is allowed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    key: Option<String>,
    key_base64: Option<String>,
    log: Option<String>,
    seqno: Option<u64>,
    value: Option<String>,
    value_base64: Option<String>,
    expires_at: Option<String>,
    kvctl_export: Option<u64>,
    kvctl_export_end: Option<u64>,
    prefix: Option<IgnoredAny>,
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    #[serde(rename = "size")]
    _size: Option<IgnoredAny>,
    lease: Option<IgnoredAny>,
    #[serde(rename = "attempts")]
    _attempts: Option<IgnoredAny>,
    #[serde(rename = "claimed_until")]
    _claimed_until: Option<IgnoredAny>,
    #[serde(rename = "time")]
    _time: Option<IgnoredAny>,
    #[serde(rename = "by")]
    _by: Option<IgnoredAny>,
}

pub(super) fn read(text: impl BufRead, sink: Sink) -> Result {
    // How many records the export that is under way has had.
    let mut open: Option<u64> = None;
    for_each_line(text, MAX_VALUE_BYTES, |number, text| {
        let line = parse(text).map_err(Failure::usage)?;
        open = match (line.kvctl_export, line.kvctl_export_end, open) {
            (None, None, _) => {
                sink(Origin::Line(number), line.into_record().map_err(Failure::usage)?)?;
                open.map(|records| records + 1)
            }
            (Some(FORMAT), None, None) => Some(0),
            (None, Some(written), Some(records)) if written == records => None,
            (format, written, _) => {
                return Err(Failure::usage(match (format, written, open) {
                    (Some(format), _, None) => format!("format {format} needs a newer kvctl"),
                    (Some(_), _, Some(_)) => "the export before this one is cut short".to_owned(),
                    (_, Some(written), Some(records)) => {
                        format!("the export had {written} records, but has {records}; {EDITED}")
                    }
                    _ => format!("an export ends here, but its start is missing; {EDITED}"),
                }));
            }
        };
        Ok(())
    })?;
    match open {
        None => Ok(()),
        Some(records) => Err(Failure::usage(format!(
            "the export is cut short after {records} records; export it again, or remove its \
             first line to import what there is"
        ))),
    }
}

fn parse(text: &str) -> Result<Line, String> {
    // serde would fill a struct from an array too.
    if !text.starts_with('{') {
        return Err("it is not a JSON object".to_owned());
    }
    serde_json::from_str(text).map_err(|error| match error.is_eof() {
        true => "it is cut short; each record must be whole on one line, as `jq -c` writes".into(),
        false => format!("column {}: {}", error.column(), cause(&error)),
    })
}

impl Line {
    /// The outer error is a line that is malformed.
    fn into_record(self) -> Result<Result<Record, Invalid>, String> {
        let value = match (self.value, self.value_base64) {
            (Some(text), None) => Payload::Text(text),
            (None, Some(encoded)) => Payload::Binary(record::base64(&encoded)?),
            _ => return Err("a record needs exactly one of value and value_base64".to_owned()),
        };
        let key = match (self.key, self.key_base64) {
            (key, None) => key.map(Name::from),
            (None, Some(encoded)) => Some(Name::new(&record::base64(&encoded)?)),
            _ => return Err("a record has only one of key and key_base64".to_owned()),
        };
        match (key, self.log, self.seqno, self.expires_at, self.prefix) {
            (Some(key), None, None, expires_at, None) => {
                let deadline = expires_at.as_deref().map(record::deadline).transpose()?;
                Ok(match self.lease {
                    Some(_) => Err(Invalid(format!("{} belongs to a lease", quoted(&key)))),
                    None => Ok(Record::Key { key, value, deadline }),
                })
            }
            (None, Some(log), Some(seqno @ ..=MAX_SEQNO), None, None) => {
                Ok(Ok(Record::Entry { log, seqno, value }))
            }
            _ => Err("a record has a key and perhaps expires_at, or a log and a seqno below 2^53"
                .to_owned()),
        }
    }
}
