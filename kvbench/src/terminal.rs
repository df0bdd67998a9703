//! What the commands tell the user.
//!
//! Results go to standard output and all else to standard error, so that results can be piped.

use std::io::{self, ErrorKind, Write};

/// Flags that cannot work, which ends the program with code 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Usage(pub(crate) String);

/// Writes a result to standard output, where a reader that has left is no error.
pub(crate) fn say(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Keeps what another program said from steering the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
