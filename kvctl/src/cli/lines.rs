//! Files of lines, as people save them.
//!
//! `BufRead::lines` knows no lone CR and no limit on a line's length, and its errors have no line
//! number. This reader has all three, and refuses a NUL, which means UTF-16 without its mark.

use std::io::BufRead;

use indicatif::HumanBytes;

use crate::cli::failure::{Failure, Result};

/// Calls `each` with the number and the text of every line that is not blank, without the spaces
/// around it. A line ends in LF, CRLF or CR. An error names the line.
pub(crate) fn for_each_line(
    text: impl BufRead,
    max_line_bytes: u64,
    mut each: impl FnMut(u64, &str) -> Result,
) -> Result {
    let mut lines = Lines { text, max_line_bytes, line: Vec::new(), after_cr: false };
    for number in 1_u64.. {
        let named = |failure: Failure| failure.context(format_args!("line {number}"));
        // Files that were joined keep a byte-order mark each.
        match lines.next().map_err(named)?.map(|line| line.trim_start_matches('\u{feff}').trim()) {
            Some("") => {}
            Some(line) => each(number, line).map_err(named)?,
            None => break,
        }
    }
    Ok(())
}

struct Lines<R> {
    text: R,
    max_line_bytes: u64,
    line: Vec<u8>,
    after_cr: bool,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self) -> Result<Option<&str>> {
        self.line.clear();
        if self.after_cr && self.text.fill_buf().map_err(Failure::usage)?.starts_with(b"\n") {
            self.text.consume(1);
        }
        loop {
            let chunk = self.text.fill_buf().map_err(Failure::usage)?;
            let length = chunk.iter().take_while(|byte| !matches!(byte, b'\r' | b'\n' | 0)).count();
            let end = chunk.get(length).copied();
            self.line.extend_from_slice(&chunk[..length]);
            self.text.consume(length + usize::from(end.is_some()));
            self.after_cr = end == Some(b'\r');
            if self.line.len() as u64 > self.max_line_bytes {
                let limit = HumanBytes(self.max_line_bytes);
                return Err(Failure::usage(format!("it is longer than {limit}")));
            }
            return match end {
                None if length > 0 => continue,
                None if self.line.is_empty() => Ok(None),
                _ => (str::from_utf8(&self.line).ok().filter(|_| end != Some(0)).map(Some))
                    .ok_or_else(|| Failure::usage("it is not UTF-8 text; save the file as UTF-8")),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    #[test]
    fn every_line_end_counts_once_wherever_a_read_stops() {
        for capacity in 1..8 {
            let text = BufReader::with_capacity(capacity, &b"a\r\n\r\n bb \rc\n\nlast"[..]);
            let mut seen = Vec::new();
            let read = for_each_line(text, 4, |_, line| {
                seen.push(line.to_owned());
                if line == "last" { Err(Failure::usage("stop")) } else { Ok(()) }
            });
            assert_eq!(seen, ["a", "bb", "c", "last"]);
            assert!(format!("{read:?}").contains("line 6: stop"), "{read:?}");
        }
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(for_each_line(BufReader::new(std::io::repeat(b'x')), 99, |_, _| Ok(())).is_err());
    }
}
