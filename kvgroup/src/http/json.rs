//! JSON that carries stored values, made a piece at a time.
//!
//! Encoded whole, a page of large values would take several times its size in memory, for each
//! client that reads it, and would hold a network thread for tens of milliseconds. So serde writes
//! only a *skeleton*, with a placeholder for each large value. The values stay where the store has
//! them, and are escaped or turned into base64 as the client takes them. The bytes that it gets
//! are those that serde would have written.

use std::collections::VecDeque;

use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::stream;
use kv::{Entry, Key, LeaseId};
use memchr::memmem;
use serde::Serialize;

use super::answer;
use crate::service::{Budget, Charge, FREE_ANSWER_BYTES, Pacer, answer_bytes};
use kv::wire::{KeyInfo, Name, Payload};

/// A value up to this size always goes into the skeleton.
const SMALL_VALUE_BYTES: usize = 512;
/// A multiple of three, so that base64 pads only a value's last piece.
const PIECE_BYTES: usize = 24 << 10;
/// No text value has a NUL, so this cannot stand for anything else.
const PLACEHOLDER: &[u8] = br#""value":"\u0000""#;

/// Roughly how large some JSON will be.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) whole_bytes: usize,
    skeleton_bytes: usize,
}

impl Size {
    /// From the lengths of each item's name and value.
    pub(super) fn of(items: impl IntoIterator<Item = (usize, usize)>) -> Self {
        items.into_iter().fold(Self::default(), |sum, (name, value)| Self {
            whole_bytes: sum.whole_bytes + answer_bytes(1, name + value),
            skeleton_bytes: sum.skeleton_bytes
                + answer_bytes(1, name + value.min(SMALL_VALUE_BYTES)),
        })
    }
}

/// Makes each value's payload in a skeleton: the value itself, or a placeholder. They must be
/// serialized in the order in which they were made, since placeholders are matched by position.
#[derive(Default)]
pub(super) struct Values {
    inline_bytes: usize,
    deferred: Vec<Entry>,
}

impl Values {
    pub(super) fn payload(&mut self, entry: &Entry) -> Payload {
        let length = entry.value().len();
        if length <= SMALL_VALUE_BYTES || self.inline_bytes + length <= FREE_ANSWER_BYTES {
            self.inline_bytes += length;
            return Payload::new(entry.value());
        }
        self.deferred.push(entry.clone());
        Payload::Text("\0".to_owned())
    }

    pub(super) fn key_info(&mut self, key: &Key, entry: &Entry, with_value: bool) -> KeyInfo {
        let (key, key_base64) = key_members(key);
        KeyInfo {
            key,
            key_base64,
            version: entry.version().get(),
            size: entry.value().len() as u64,
            expires_at: entry.expires_at().map(answer::timestamp),
            value: with_value.then(|| self.payload(entry)),
            lease: entry.lease().map(LeaseId::get),
            attempts: attempts(entry),
            claimed_until: entry.claimed_until().map(answer::timestamp),
            time: None,
            by: None,
        }
    }
}

/// The members `key` and `key_base64`.
pub(super) fn key_members(key: &Key) -> (String, Option<String>) {
    Name::new(key.as_bytes()).into_members()
}

/// Absent for a key that was never claimed.
pub(super) fn attempts(entry: &Entry) -> Option<u32> {
    Some(entry.attempts()).filter(|attempts| *attempts > 0)
}

/// Encodes JSON answers, counting their memory in the budget and pacing the work.
#[derive(Clone, Copy)]
pub(super) struct Encoder {
    pub(super) budget: &'static Budget,
    pub(super) pacer: &'static Pacer,
}

impl Encoder {
    /// A 200 with the JSON of what `describe` returns. `reservation` is from
    /// [`Budget::admit_answer`], and is released once the actual bytes are counted.
    pub(super) async fn respond<T: Serialize>(
        self,
        reservation: Charge,
        size: Size,
        describe: impl FnOnce(&mut Values) -> T,
    ) -> Response {
        let mut document =
            self.encode(reservation, size, |it| answer::json_line(&describe(it))).await;
        if let [(Form::Verbatim, whole)] = document.parts.make_contiguous() {
            return answer::typed("application/json", whole.clone());
        }
        let length = document.content_length;
        let chunks = stream::unfold(document, |mut document| async {
            Some((document.next_chunk().await?, document))
        });
        let mut response = answer::typed("application/json", answer::streamed(chunks));
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
        response
    }

    /// `write` returns the skeleton.
    pub(super) async fn encode(
        self,
        reservation: Charge,
        size: Size,
        write: impl FnOnce(&mut Values) -> Vec<u8>,
    ) -> Document {
        let mut values = Values::default();
        let skeleton = self.pacer.run(size.skeleton_bytes, || write(&mut values)).await;
        let mut skeleton = self.budget.hold(skeleton);
        let values: Vec<_> = values.deferred.into_iter().map(|it| self.budget.share(it)).collect();
        drop(reservation);

        let mut document =
            Document { pacer: self.pacer, parts: VecDeque::new(), content_length: 0 };
        for value in values {
            let at = memmem::find(&skeleton, PLACEHOLDER).expect("one for each deferred value");
            // The member's name goes with the placeholder, since it may become `value_base64`.
            document.push_verbatim(skeleton.split_to(at + PLACEHOLDER.len()).slice(..at));
            document.push_value(value).await;
        }
        document.push_verbatim(skeleton);
        document
    }
}

/// What is still to be sent of some JSON.
pub(super) struct Document {
    pacer: &'static Pacer,
    parts: VecDeque<(Form, Bytes)>,
    /// The encoded length of the whole document, with the parts already sent.
    content_length: usize,
}

#[derive(Clone, Copy)]
enum Form {
    Verbatim,
    Escaped,
    Base64,
}

impl Document {
    fn push_verbatim(&mut self, bytes: Bytes) {
        self.content_length += bytes.len();
        self.parts.push_back((Form::Verbatim, bytes));
    }

    async fn push_value(&mut self, value: Bytes) {
        let (start, form, length) = match self.escaped_length(&value).await {
            Some(length) => (r#""value":""#, Form::Escaped, length),
            None => (r#""value_base64":""#, Form::Base64, value.len().div_ceil(3) * 4),
        };
        self.push_verbatim(start.into());
        self.content_length += length;
        self.parts.push_back((form, value));
        self.push_verbatim("\"".into());
    }

    /// `None` if the value is not text.
    async fn escaped_length(&self, mut rest: &[u8]) -> Option<usize> {
        let mut length = rest.len();
        while !rest.is_empty() {
            let piece = rest.split_off(..text_piece_length(rest))?;
            self.pacer.turn(piece.len()).await;
            Payload::as_text(piece)?;
            // Text has no control characters but tab, CR and LF, so each escape adds one byte.
            length += piece.iter().filter(|it| matches!(it, b'"' | b'\\' | ..b' ')).count();
        }
        Some(length)
    }

    pub(super) async fn next_chunk(&mut self) -> Option<Bytes> {
        if self.parts.len() <= 1 {
            // The last part is the end of the skeleton.
            return self.parts.pop_front().map(|(_, rest)| rest);
        }
        self.pacer.turn(PIECE_BYTES).await;
        let mut chunk = Vec::new();
        while chunk.len() < PIECE_BYTES / 2
            && let Some((form, rest)) = self.parts.front_mut()
        {
            let length = match form {
                Form::Escaped => text_piece_length(rest),
                Form::Verbatim | Form::Base64 => rest.len().min(PIECE_BYTES),
            };
            form.write(&rest.split_to(length), &mut chunk);
            if rest.is_empty() {
                self.parts.pop_front();
            }
        }
        Some(chunk.into())
    }
}

impl Form {
    fn write(self, piece: &[u8], chunk: &mut Vec<u8>) {
        match self {
            Self::Verbatim => chunk.extend_from_slice(piece),
            Self::Base64 => chunk.extend_from_slice(BASE64_STANDARD.encode(piece).as_bytes()),
            Self::Escaped => {
                let text = str::from_utf8(piece).expect("each piece was checked");
                let quoted = serde_json::to_vec(text).expect("text is plain data");
                chunk.extend_from_slice(&quoted[1..quoted.len() - 1]);
            }
        }
    }
}

/// The length of the next piece of `rest`, which ends between two characters if that is UTF-8.
fn text_piece_length(rest: &[u8]) -> usize {
    let starts_character = |at: &usize| rest.get(*at).is_none_or(|byte| byte & 0xC0 != 0x80);
    let end = (PIECE_BYTES..PIECE_BYTES + 4).find(starts_character);
    end.unwrap_or(PIECE_BYTES).min(rest.len())
}
