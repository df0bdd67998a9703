//! Who changed what: pages of the history, newest first.

use axum::response::Response;
use kv::{Event, History, ReadError, Version};

use super::call::{Call, Rule};
use super::endpoint::{Content, Endpoint, KEY, KEY_BASE64, LIMIT, PREFIX, VALUES, json, param};
use super::json::{Size, Values};
use super::refusal::Refusal;
use super::request::ParamKind;
use super::{answer, events};
use crate::service::{Error, PAGE_VALUE_BYTES};
use kv::wire::{Change, HistoryChange, HistoryPage};

pub(super) const LIST_HISTORY: Endpoint = Endpoint {
    method: "GET",
    id: "listHistory",
    summary: "List changes, newest first",
    rule: Rule::Prefix,
    params: &[
        PREFIX,
        KEY,
        KEY_BASE64,
        param("before", ParamKind::Number, "Only versions below this."),
        LIMIT,
        VALUES,
    ],
    body: Content::None,
    answers: &[(200, json::<HistoryPage>())],
    problems: &[],
    handler: |call| Box::pin(list(call)),
};

pub(super) async fn list(call: Call) -> Result<Response, Refusal> {
    let Call { session, query, .. } = &call;
    let with_values = query.flag("values")?;
    let mut history = History::new(query.topic()?);
    history.before = query.number("before")?;
    history.limit = query.limit()?;
    history.max_value_bytes = if with_values { PAGE_VALUE_BYTES } else { usize::MAX };

    let page = session.history(history).await.map_err(|error| match error {
        Error::Read(error @ ReadError::Future(_)) => {
            Refusal::invalid(format_args!("before is in the future: {error}"))
        }
        _ => error.into(),
    })?;
    let changes = page.events.iter().flat_map(|event| &event.changes);
    let size = Size::of(changes.map(|change| events::lengths(change, with_values)));
    let store = session.service.store_id();
    call.respond(size, move |values| {
        let mut changes = Vec::new();
        for event in &page.events {
            changes.extend(describe(event, with_values.then_some(&mut *values)));
        }
        HistoryPage {
            changes,
            next_before: page.next_before.map(Version::get),
            oldest_version: page.oldest_version.get(),
            store,
        }
    })
    .await
}

fn describe(event: &Event, mut values: Option<&mut Values>) -> impl Iterator<Item = HistoryChange> {
    let (version, time) = (event.version.get(), event.time.map(answer::timestamp));
    event.changes.iter().map(move |change| {
        let Change { kind, key, key_base64, value, expires_at, lease, attempts, claimed_until } =
            events::describe(change, values.as_deref_mut());
        HistoryChange {
            version,
            time: time.clone(),
            by: event.by.as_ref().map(ToString::to_string),
            kind,
            key,
            key_base64,
            value,
            expires_at,
            lease,
            attempts,
            claimed_until,
        }
    })
}
