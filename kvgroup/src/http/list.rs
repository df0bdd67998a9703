//! Pages of keys, and counts of them.
//!
//! The server keeps nothing between pages: the client brings the last key that it saw, and the version
//! if it wants one consistent picture.

use axum::response::Response;
use kv::List;

use super::call::{Call, Rule};
use super::endpoint::{
    AFTER, AT, Content, DELIMITER, Endpoint, LIMIT, PREFIX, VALUES, json, param,
};
use super::json::Size;
use super::refusal::Refusal;
use super::request::{ParamKind, Query};
use crate::service::PAGE_VALUE_BYTES;
use kv::wire::{KeyPage, PrefixUsage, Usage};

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
            .map(|(key, entry)| values.key_info(key, entry, with_values))
            .collect(),
        prefixes: is_folded.then_some(page.prefixes),
        next_after: page.next_after.map(|after| String::from_utf8_lossy(&after).into_owned()),
        version: page.version.get(),
    })
    .await
}

pub(super) async fn usage(call: Call) -> Result<Response, Refusal> {
    let list = range(&call.query)?;
    let usage = call.session.usage(&list).await?;
    let size = Size::of(usage.prefixes.iter().map(|it| (it.prefix.len(), 0)));
    let describe = |it: kv::PrefixUsage| PrefixUsage {
        prefix: it.prefix,
        keys: it.totals.keys,
        bytes: it.totals.bytes,
    };
    call.respond(size, move |_| Usage {
        keys: usage.totals.keys,
        bytes: usage.totals.bytes,
        prefixes: usage.prefixes.into_iter().map(describe).collect(),
        next_after: usage.next_after,
    })
    .await
}

fn range(query: &Query) -> Result<List, Refusal> {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let mut list = List::new(query.prefix("prefix")?);
    list.after = given(query.prefix("after")?).map(String::into_bytes);
    list.delimiter = given(query.prefix("delimiter")?);
    list.limit = query.limit()?;
    Ok(list)
}
