//! Pages of keys, and counts of them.
//!
//! The server keeps nothing between pages: the client brings the last key that it saw, and the version
//! if it wants one consistent picture.

use axum::response::Response;
use kv::{List, Reader};

use super::call::{Call, Rule};
use super::endpoint::{
    AFTER, AT, Content, DELIMITER, Endpoint, LIMIT, PREFIX, VALUES, json, param,
};
use super::json::Size;
use super::refusal::Refusal;
use super::request::{ParamKind, Query};
use crate::service::Pacer;
use kv::wire::{KeyPage, PrefixUsage, Usage};

/// A page with values ends once it holds this much of them.
pub(super) const PAGE_VALUE_BYTES: usize = 4 << 20;
/// Finding an item of a page is about as much work as sending this much.
pub(super) const ITEM_WORK_BYTES: usize = 256;
/// A step of a count is about as much work as sending this much.
const STEP_WORK_BYTES: usize = 16 << 10;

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

pub(super) async fn keys(call: Call) -> Result<Response, Refusal> {
    let Call { service, query, .. } = &call;
    let with_values = query.flag("values")?;
    let mut list = range(query)?;
    (list.reverse, list.claimed) = (query.flag("reverse")?, query.flag("claimed")?);
    if list.claimed && query.text("at").is_some() {
        return Err(Refusal::invalid("claims run only in the present; pass either claimed or at"));
    }
    list.at = query.at(&service.reader)?;
    if with_values {
        list.max_value_bytes = PAGE_VALUE_BYTES;
    }

    let page = if list.at.is_some() {
        service.pacer.search(|| service.reader.list(&list)).await?
    } else {
        service.pacer.turn(list.limit * ITEM_WORK_BYTES).await;
        service.reader.list(&list)?
    };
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
        prefixes: list.delimiter.and(Some(page.prefixes)),
        next_after: page.next_after,
        version: page.version.get(),
    })
    .await
}

pub(super) async fn usage(call: Call) -> Result<Response, Refusal> {
    let (service, list) = (call.service, range(&call.query)?);
    // A walk may last long, and holds the prefixes that it has found.
    let room =
        service.budget.admit_answer(Size::of_items(list.limit, list.limit * list.prefix.len()))?;
    let usage = count(&service.reader, &service.pacer, &list).await;
    drop(room);
    let size = Size::of(usage.prefixes.iter().map(|it| (it.prefix.len(), 0)));
    let describe =
        |it: kv::PrefixUsage| PrefixUsage { prefix: it.prefix, keys: it.keys, bytes: it.bytes };
    call.respond(size, move |_| Usage {
        keys: usage.keys,
        bytes: usage.bytes,
        prefixes: usage.prefixes.into_iter().map(describe).collect(),
        next_after: usage.next_after,
    })
    .await
}

/// Takes a turn for each step, so that others are served meanwhile, and a hang-up ends the walk.
async fn count(reader: &Reader, pacer: &Pacer, list: &List) -> kv::Usage {
    let mut walk = reader.walk_usage(list);
    loop {
        pacer.turn(STEP_WORK_BYTES).await;
        if let Some(usage) = walk.step() {
            return usage;
        }
    }
}

fn range(query: &Query) -> Result<List, Refusal> {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let mut list = List::new(query.prefix("prefix")?);
    list.after = given(query.prefix("after")?);
    list.delimiter = given(query.prefix("delimiter")?);
    list.limit = query.limit()?;
    Ok(list)
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use kv::{Key, Op, Options, Store, Write};

    use super::*;

    #[tokio::test]
    async fn a_long_count_pauses_many_times() {
        let directory = tempfile::tempdir().unwrap();
        let mut store = Store::open(directory.path(), Options::default()).unwrap();
        let key = |n: u32| Key::new(n.to_string()).unwrap();
        let put = |n| Write::new([Op::Put { key: key(n), value: "".into(), ttl: None }]);
        store.commit(&Vec::from_iter((0..3000).map(put)));

        let (reader, pacer, list) = (store.reader(), Pacer::start(), List::new(""));
        let (mut counting, mut pauses) = (pin!(count(&reader, &pacer, &list)), 0);
        let usage = loop {
            match counting.as_mut().now_or_never() {
                Some(usage) => break usage,
                None => pauses += 1,
            }
            tokio::task::yield_now().await;
        };
        assert_eq!(usage.keys, 3000);
        assert!(pauses >= 10, "{pauses}");
    }
}
