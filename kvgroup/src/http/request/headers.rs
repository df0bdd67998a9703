//! Headers that any route may meet: the token, and the encoding of the body.

use std::borrow::Cow;

use axum::http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, TRANSFER_ENCODING};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::http::refusal::Refusal;
use kv::wire::ProblemKind;

/// A header that may be sent once at most.
pub(super) fn single<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> Result<Option<&'a HeaderValue>, Refusal> {
    let mut lines = headers.get_all(name).into_iter();
    match (lines.next(), lines.next()) {
        (line, None) => Ok(line),
        _ => Err(Refusal::new(
            ProblemKind::InvalidHeader,
            format_args!("send only one {name} header"),
        )),
    }
}

/// A bearer token, or the password of Basic.
pub(crate) fn presented_token(headers: &HeaderMap) -> Option<Cow<'_, [u8]>> {
    let (scheme, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(credentials.trim().as_bytes().into());
    }
    let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
    let password = pair.splitn(2, |byte| *byte == b':').nth(1)?;
    scheme.eq_ignore_ascii_case("basic").then(|| password.to_vec().into())
}

/// Refuses a compressed body. It would be stored as it came, and later served without its label.
pub(crate) fn reject_encoded_body(headers: &HeaderMap) -> Result<(), Refusal> {
    for (name, plain) in [(CONTENT_ENCODING, "identity"), (TRANSFER_ENCODING, "chunked")] {
        let lines = headers.get_all(&name).into_iter();
        let mut codings = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
        let is_plain = |it: &[u8]| it.is_empty() || it.eq_ignore_ascii_case(plain.as_bytes());
        if !codings.all(|coding| is_plain(coding.trim_ascii())) {
            let detail = format!(
                "the server decodes no body; send it uncompressed, or leave out {name} to store \
                 the compressed bytes as they are"
            );
            return Err(Refusal::new(ProblemKind::UnsupportedEncoding, detail)
                .header(ACCEPT_ENCODING, HeaderValue::from_static("identity")));
        }
    }
    Ok(())
}
