//! The value of `If-Match` and `If-None-Match`. A parser that skipped a malformed tag would drop
//! a condition, so this one refuses the whole header.

#[derive(Debug, PartialEq, Eq)]
pub(super) enum EntityTags {
    Any,
    List(Vec<Tag>),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Tag {
    pub(super) weak: bool,
    /// `None` for a tag that is well formed, but not one that this server gives out.
    pub(super) number: Option<u64>,
}

/// Reads the lines of one header, or gives `None` if any is malformed or empty.
pub(super) fn parse<'a>(lines: impl IntoIterator<Item = &'a [u8]>) -> Option<EntityTags> {
    let mut lines = lines.into_iter().map(<[u8]>::trim_ascii).peekable();
    if lines.next_if(|line| *line == b"*").is_some() {
        return lines.next().is_none().then_some(EntityTags::Any);
    }
    let mut tags = Vec::new();
    for mut rest in lines {
        let count = tags.len();
        while !rest.is_empty() {
            if rest[0] != b',' {
                tags.push(take_tag(&mut rest)?);
            }
            rest = rest.trim_ascii_start();
            if !rest.is_empty() {
                rest = rest.strip_prefix(b",")?.trim_ascii_start();
            }
        }
        if tags.len() == count {
            return None;
        }
    }
    Some(EntityTags::List(tags))
}

fn take_tag(rest: &mut &[u8]) -> Option<Tag> {
    // A bare number is what is left when a shell eats the quotes.
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if digits > 0 {
        return Some(Tag { weak: false, number: number(rest.split_off(..digits)?) });
    }
    let after_weak = rest.strip_prefix(b"W/");
    let quoted = after_weak.unwrap_or(rest).strip_prefix(b"\"")?;
    let length =
        quoted.iter().take_while(|byte| matches!(byte, 0x21 | 0x23..=0x7E | 0x80..)).count();
    *rest = quoted[length..].strip_prefix(b"\"")?;
    Some(Tag { weak: after_weak.is_some(), number: number(&quoted[..length]) })
}

/// Tags are compared as text, so `"07"` and `"+7"` are not 7.
fn number(text: &[u8]) -> Option<u64> {
    matches!(text.first(), Some(b'1'..=b'9')).then(|| str::from_utf8(text).ok()?.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(lines: &[&str]) -> Option<EntityTags> {
        parse(lines.iter().map(|line| line.as_bytes()))
    }

    #[test]
    fn lists_may_span_lines_and_mix_forms() {
        let tags =
            [(false, Some(6)), (true, Some(7)), (false, None), (false, Some(8)), (false, None)];
        let tags = tags.map(|(weak, number)| Tag { weak, number }).into();
        assert_eq!(parsed(&[r#""6" ,, W/"7","a,b""#, r#"8, "07","#]), Some(EntityTags::List(tags)));
        assert_eq!(parsed(&[" * "]), Some(EntityTags::Any));
    }

    #[test]
    fn anything_malformed_spoils_the_whole_header() {
        for line in
            ["", ",", "\"7", "7\"", "abc", "\"6\" \"7\"", "W/7", "w/\"7\"", "*, 7", "7x", "-7"]
        {
            assert_eq!(parsed(&[line]), None, "{line}");
            assert_eq!(parsed(&["\"1\"", line]), None, "{line}");
        }
        assert_eq!(parsed(&["*", "\"1\""]), None);
        assert_eq!(parsed(&["\"1\"", "*"]), None);
    }
}
