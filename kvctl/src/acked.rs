//! The list of acknowledged writes: a line for each, `KEY<TAB>VERSION`.

use std::io::{self, Write};

/// The value that load generators store under `key`, and that `kvctl verify` expects.
pub fn value_of(key: &str) -> String {
    format!("value of {key}")
}

/// Records that the write of `key` was acknowledged at `version`.
///
/// The line goes out in one call, so an unbuffered file never ends in half of one.
pub fn write_line(list: &mut impl Write, key: &str, version: u64) -> io::Result<()> {
    list.write_all(format!("{key}\t{version}\n").as_bytes())
}
