//! Splitting a `.env` file into statements.
//!
//! A value of several lines needs quotes. People paste certificates and JSON without them, and each
//! line of those could pass for a statement of its own. So such a block is one faulty statement.

use serde::de::IgnoredAny;

/// The one fault after which the rest of the file cannot be trusted.
pub(super) const OPEN_QUOTE: &str = "its quote is not closed where the value ends";
pub(super) const NO_ASSIGNMENT: &str =
    "it is not NAME=VALUE, with a name of letters, digits, _, . and -";
const BLOCK: &str = "its value seems to go on in the next lines; put it in double quotes";
const QUOTED_COMMENT: &str = "a # inside its quotes could start a comment; put the whole value in single quotes or backticks";

pub(super) struct Statement<'a> {
    /// Where it starts, counted from 1.
    pub(super) line: u64,
    /// `None` unless a valid name and `=` start it.
    pub(super) name: Option<&'a str>,
    pub(super) value: Result<Raw<'a>, &'static str>,
}

/// A value as it is written, without its quotes.
#[derive(Clone, Copy)]
pub(super) struct Raw<'a> {
    pub(super) text: &'a str,
    pub(super) quoting: Quoting,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    Bare,
    Double,
    /// Single quotes or backticks.
    Literal,
    /// The same, with a backslash before each such quote inside.
    Escaped(char),
}

impl Raw<'_> {
    pub(super) fn has_braced_reference(self) -> bool {
        matches!(self.quoting, Quoting::Bare | Quoting::Double) && self.text.contains("${")
    }
}

pub(super) struct Statements<'a> {
    rest: &'a str,
    line: u64,
}

impl<'a> Statements<'a> {
    /// Lines of `text` end in LF.
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    /// Moves on to `rest`, which is an end of the text.
    fn skip_to(&mut self, rest: &'a str) {
        self.line += self.rest[..self.rest.len() - rest.len()].matches('\n').count() as u64;
        self.rest = rest;
    }
}

impl<'a> Iterator for Statements<'a> {
    type Item = Statement<'a>;

    fn next(&mut self) -> Option<Statement<'a>> {
        self.skip_to(self.rest.trim_start_matches(is_space));
        while self.rest.starts_with('#') {
            self.skip_to(split_line(self.rest).1.trim_start_matches(is_space));
        }
        let (first, after) = Some(split_line(self.rest)).filter(|it| !it.0.is_empty())?;
        let (name, (value, rest)) = match first.split_once('=') {
            Some((left, _)) => (name(left), value(&self.rest[left.len() + 1..])),
            None if name(first).is_some() => (None, (Err("it has no ="), after)),
            None => (None, (Err(NO_ASSIGNMENT), after_pem(self.rest).unwrap_or(after))),
        };
        let line = self.line;
        self.skip_to(rest);
        Some(Statement { line, name, value })
    }
}

/// This includes the byte-order mark, of which files that were joined keep one each.
fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// The first line, and what follows its end.
fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn name(left: &str) -> Option<&str> {
    let exported = left.strip_prefix("export").filter(|rest| rest.starts_with(is_space));
    let name = exported.unwrap_or(left).trim_matches(is_space);
    let is_valid = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '-');
    (!name.is_empty() && name.chars().all(is_valid)).then_some(name)
}

/// The value that starts `text`, and what follows its last line.
fn value(text: &str) -> (Result<Raw<'_>, &'static str>, &str) {
    let start = text.trim_start_matches(|c| c != '\n' && is_space(c));
    if let Some(quote) = start.chars().next().filter(|c| matches!(c, '"' | '\'' | '`')) {
        return quoted(&start[1..], quote);
    }
    let (line, rest) = split_line(text);
    let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(is_space));
    let bare = line[..comment.map_or(line.len(), |(at, _)| at)].trim_matches(is_space);
    match after_block(bare, start, rest) {
        Some(rest) => (Err(BLOCK), rest),
        None if comment.is_some_and(|(at, _)| is_in_quotes(line, at)) => {
            (Err(QUOTED_COMMENT), rest)
        }
        None if bare == "=" => (Err("it looks like the last line of a value in base64"), rest),
        None => (Ok(Raw { text: bare, quoting: Quoting::Bare }), rest),
    }
}

/// The same for `text` that follows an opening quote.
fn quoted(text: &str, quote: char) -> (Result<Raw<'_>, &'static str>, &str) {
    let ends_line = |rest: &str| matches!(tail(rest).chars().next(), None | Some('#'));
    let mut quoting = if quote == '"' { Quoting::Double } else { Quoting::Literal };
    for (at, _) in text.match_indices(quote) {
        let (inside, rest) = (&text[..at], &text[at + 1..]);
        let backslashes = inside.len() - inside.trim_end_matches('\\').len();
        match quoting {
            Quoting::Double if backslashes % 2 == 1 => {}
            Quoting::Escaped(_) if backslashes > 0 => {}
            // `'C:\'` ends here, and `'it\'s'` does not.
            Quoting::Literal
                if backslashes > 0 && (!ends_line(rest) || tail(rest).contains(quote)) =>
            {
                quoting = Quoting::Escaped(quote);
            }
            _ if ends_line(rest) => return (Ok(Raw { text: inside, quoting }), split_line(rest).1),
            _ if inside.contains('\n') => break,
            _ => return (Err("unexpected text after the closing quote"), split_line(rest).1),
        }
    }
    (Err(OPEN_QUOTE), "")
}

/// Whether a quote opens before `at` and closes after it. An apostrophe in a word opens none.
fn is_in_quotes(line: &str, at: usize) -> bool {
    let (mut open, mut previous) = (None, ' ');
    for c in line[..at].chars() {
        match (open, c) {
            _ if previous == '\\' => {}
            (Some(quote), _) if c == quote => open = None,
            (None, '"') => open = Some(c),
            (None, '\'') if !previous.is_alphanumeric() => open = Some(c),
            _ => {}
        }
        // An escaped backslash escapes nothing.
        previous = if previous == '\\' { ' ' } else { c };
    }
    open.is_some_and(|quote| line[at..].contains(quote))
}

/// What is left of the line.
fn tail(rest: &str) -> &str {
    split_line(rest).0.trim_start_matches(is_space)
}

/// What follows a value without quotes, if that goes on past its first line. `bare` is the part on that
/// line, `start` the text from there on, and `rest` the text from the next line on.
fn after_block<'a>(bare: &str, start: &'a str, rest: &'a str) -> Option<&'a str> {
    let is_wrapped = bare.len() >= 60 && bare.chars().all(is_base64);
    let continues = |line: &str| {
        let (data, is_statement) = (line.trim().trim_end_matches('='), line.split_once('='));
        let is_statement = is_statement.is_some_and(|(left, _)| name(left.trim()).is_some());
        let is_stray = !is_statement && !data.is_empty() && !data.starts_with('#');
        (is_wrapped && data.chars().all(is_base64) && data.contains(char::is_lowercase))
            || (is_stray && (bare.ends_with('\\') || line.starts_with([' ', '\t'])))
    };
    let after_lines = || {
        let lines = rest.split_inclusive('\n').take_while(|line| continues(line));
        Some(lines.map(str::len).sum()).filter(|length| *length > 0).map(|it: usize| &rest[it..])
    };
    let pem = if bare.is_empty() { rest } else { start };
    after_pem(pem).or_else(|| after_json(start)).or_else(after_lines)
}

fn is_base64(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '+' | '/')
}

/// What follows the PEM block that opens in the first line of `text`, if one does and goes on. One
/// that never ends takes the rest of the file.
fn after_pem(text: &str) -> Option<&str> {
    let (first, rest) = split_line(text);
    first.rsplit_once("-----BEGIN ").filter(|(_, after)| !after.contains("-----END "))?;
    rest.split_once("-----END ").map(|(_, end)| split_line(end).1).or(Some(""))
}

/// What follows the JSON that starts `text`, if that has several lines.
fn after_json(text: &str) -> Option<&str> {
    let mut json = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    (text.starts_with(['{', '[']) && json.next()?.is_ok()).then_some(())?;
    let (value, rest) = text.split_at(json.byte_offset());
    value.contains('\n').then(|| split_line(rest).1)
}
