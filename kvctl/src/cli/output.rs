//! Standard output, for results, and standard error, for everything else.
//!
//! Stored bytes are other people's input. A pipe gets them exactly, and a terminal gets control
//! characters spelled out, so that a value cannot move the cursor or retitle the window. A closed
//! pipe is a quiet success, as `| head` expects; `println!` would panic on it.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::{mem, process, thread};

use crate::wire::Name;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use serde::Serialize;

use crate::cli::failure::{Failure, Result};

/// Writes exactly these bytes.
pub(crate) fn bytes(bytes: &[u8]) -> Result {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::closed_pipe(),
        _ => Failure::unfinished(format!("cannot write to standard output: {error}")),
    })
}

/// Writes text as it is, or to a terminal with its control characters spelled out.
pub(crate) fn text(text: impl AsRef<[u8]>) -> Result {
    if io::stdout().is_terminal() {
        bytes(escape(text.as_ref(), |c| c.is_control() && !matches!(c, '\n' | '\t')).as_bytes())
    } else {
        bytes(text.as_ref())
    }
}

pub(crate) fn line(line: impl Display) -> Result {
    text(format!("{line}\n"))
}

pub(crate) fn json(value: &impl Serialize) -> Result {
    line(to_json(value)?)
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Failure::unfinished)
}

/// Writes a value byte for byte. On a terminal it also ends the line.
pub(crate) fn value(value: &[u8]) -> Result {
    text(value)?;
    if io::stdout().is_terminal() && !value.ends_with(b"\n") { bytes(b"\n") } else { Ok(()) }
}

/// Gathers many small pieces of text into few writes. Its owner must flush it.
#[derive(Default)]
pub(crate) struct Buffered(String);

impl Buffered {
    pub(crate) fn push(&mut self, pieces: &[&str]) -> Result {
        self.0.extend(pieces.iter().copied());
        if self.0.len() < 64 << 10 { Ok(()) } else { self.flush() }
    }

    pub(crate) fn flush(&mut self) -> Result {
        text(mem::take(&mut self.0))
    }
}

/// A value as one field of a line, in a form that `printf %b` turns back.
pub(crate) fn field(value: &[u8]) -> String {
    escape(value, |c| c.is_control() || c == '\\')
}

/// A key in quotes, for a message.
pub(crate) fn quoted(key: &Name) -> String {
    key.as_plain().map_or_else(|| format!("\"{key}\""), |text| format!("{text:?}"))
}

/// Tells the user something that is not a result.
pub(crate) fn note(note: impl Display) {
    to_stderr(format_args!("kvctl: {note}"));
}

pub(crate) fn to_stderr(line: impl Display) {
    let line = escape(line.to_string().as_bytes(), char::is_control) + "\n";
    // There is nowhere left to report that this failed.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Ends the process once nobody reads its output, without waiting for more to write.
pub(crate) fn exit_when_unread() {
    thread::spawn(|| {
        let stdout = io::stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        let polled = retry_on_intr(|| poll(&mut watched, None));
        if polled.is_ok() && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
            process::exit(0);
        }
    });
}

fn escape(bytes: &[u8], is_special: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(bytes.len());
    let spell = |text: &mut String, bytes: &[u8]| text.extend(bytes.escape_ascii().map(char::from));
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_special(c) {
                spell(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(c);
            }
        }
        spell(&mut text, chunk.invalid());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_stays_on_its_line_and_holds_no_control_byte() {
        assert_eq!(field("grüße \"x\"".as_bytes()), "grüße \"x\"");
        assert_eq!(
            field(b"a\tb\r\n\\n\x1b[2J\x7f\xc2\x9b\xff"),
            r"a\tb\r\n\\n\x1b[2J\x7f\xc2\x9b\xff"
        );
    }
}
