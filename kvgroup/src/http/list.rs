//! Pages of keys, and counts of them.
//!
//! The server keeps nothing between pages: the client brings the last key that it saw, and the version
//! if it wants one consistent picture.

use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kv::{Entry, Key, List, Totals};

use super::answer;
use super::call::{Call, Rule};
use super::endpoint::{
    AFTER, AT, Content, DELIMITER, Endpoint, LIMIT, PREFIX, VALUES, json, param,
};
use super::json::{Size, key_members};
use super::refusal::Refusal;
use super::request::{ParamKind, Query};
use crate::service::PAGE_VALUE_BYTES;
use kv::wire::{KeyInfo, KeyPage, LastWrite, PrefixUsage, Usage};

/// Starts a `next_after` that stands for bytes which are not text. No other `after` can have it.
const ENCODED_CURSOR: char = '\u{1}';

pub(super) const LIST_KEYS: Endpoint = Endpoint {
    method: "GET",
    id: "listKeys",
    summary: "List keys in byte order",
    rule: Rule::Prefix,
    params: &[
        PREFIX,
        AFTER,
        LIMIT,
        VALUES,
        DELIMITER,
        AT,
        param("reverse", ParamKind::Flag, "List backwards; `after` then means before."),
        param("claimed", ParamKind::Flag, "Only keys with a running claim."),
    ],
    body: Content::None,
    answers: &[(200, json::<KeyPage>())],
    problems: &[410],
    handler: |call| Box::pin(keys(call)),
};

pub(super) const GET_USAGE: Endpoint = Endpoint {
    method: "GET",
    id: "getUsage",
    summary: "Count keys and their bytes",
    rule: Rule::Prefix,
    params: &[PREFIX, DELIMITER, AFTER, LIMIT],
    body: Content::None,
    answers: &[(200, json::<Usage>())],
    problems: &[],
    handler: |call| Box::pin(usage(call)),
};

pub(super) async fn keys(mut call: Call) -> Result<Response, Refusal> {
    let query = &call.query;
    let with_values = query.flag("values")?;
    let mut list = range(query)?;
    (list.reverse, list.claimed) = (query.flag("reverse")?, query.flag("claimed")?);
    if list.claimed && query.text("at").is_some() {
        return Err(Refusal::invalid("claims run only in the present; pass either claimed or at"));
    }
    list.at = call.at().await?;
    if with_values {
        list.max_value_bytes = PAGE_VALUE_BYTES;
    }

    let is_folded = list.delimiter.is_some();
    let page = call.session.list(list).await?;
    let keys = page.entries.iter().map(|(key, entry)| {
        (key.as_bytes().len(), if with_values { entry.value().len() } else { 0 })
    });
    let size = Size::of(keys.chain(page.prefixes.iter().map(|prefix| (prefix.len(), 0))));
    call.respond(size, move |values| KeyPage {
        keys: page
            .entries
            .iter()
            .map(|(key, entry)| KeyInfo {
                time: entry.written_at().map(answer::timestamp),
                by: entry.written_by().map(|name| name.to_string()),
                ..values.key_info(key, entry, with_values)
            })
            .collect(),
        prefixes: is_folded.then_some(page.prefixes),
        next_after: page.next_after.map(cursor),
        version: page.version.get(),
    })
    .await
}

pub(super) async fn usage(call: Call) -> Result<Response, Refusal> {
    let list = range(&call.query)?;
    let usage = call.session.usage(&list).await?;
    let size = Size::of(usage.prefixes.iter().flat_map(|it| {
        let ends = [&it.totals.oldest, &it.totals.newest].into_iter().flatten();
        ends.map(|(key, _)| (key.as_bytes().len(), 0)).chain([(it.prefix.len(), 0)])
    }));
    call.respond(size, move |_| {
        let PrefixUsage { keys, bytes, claimed, delayed, oldest, newest, .. } =
            describe(String::new(), usage.totals);
        let prefixes = usage.prefixes.into_iter().map(|it| describe(it.prefix, it.totals));
        let (prefixes, next_after) = (prefixes.collect(), usage.next_after);
        Usage { keys, bytes, claimed, delayed, oldest, newest, prefixes, next_after }
    })
    .await
}

fn describe(prefix: String, totals: Totals) -> PrefixUsage {
    let Totals { keys, bytes, claimed, delayed, oldest, newest, .. } = totals;
    let [oldest, newest] = [oldest, newest].map(|end| end.map(last_write));
    PrefixUsage { prefix, keys, bytes, claimed, delayed, oldest, newest }
}

fn last_write((key, entry): (Key, Entry)) -> LastWrite {
    let (key, key_base64) = key_members(&key);
    let time = entry.written_at().map(answer::timestamp);
    LastWrite { key, key_base64, version: entry.version().get(), time }
}

/// A page may end at any key, and a client must be able to pass its `next_after` back as text.
fn cursor(after: Vec<u8>) -> String {
    match str::from_utf8(&after) {
        Ok(text) if !text.contains(char::is_control) => text.to_owned(),
        _ => format!("{ENCODED_CURSOR}{}", BASE64_URL_SAFE_NO_PAD.encode(after)),
    }
}

fn range(query: &Query) -> Result<List, Refusal> {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let mut list = List::new(query.prefix("prefix")?);
    list.after = match query.text("after").and_then(|it| it.strip_prefix(ENCODED_CURSOR)) {
        Some(encoded) => Some(BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| {
            Refusal::invalid("after must be a key, or the next_after of the page before")
        })?),
        None => given(query.prefix("after")?).map(String::into_bytes),
    };
    list.delimiter = given(query.prefix("delimiter")?);
    list.limit = query.limit()?;
    Ok(list)
}
