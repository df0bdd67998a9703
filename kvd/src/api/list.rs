//! Pages of keys.

use axum::response::Response;
use kv::List;

use super::Call;
use crate::answer;
use crate::refusal::Refusal;
use crate::wire::KeyPage;

/// A page with values ends once it holds this much of them.
pub(super) const PAGE_VALUE_BYTES: usize = 4 << 20;

pub(super) async fn keys(call: Call) -> Result<Response, Refusal> {
    let Call { app, query, .. } = call;
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let with_values = query.flag("values")?;
    let mut list = List::new(query.prefix("prefix")?);
    list.after = given(query.prefix("after")?);
    list.delimiter = given(query.prefix("delimiter")?);
    list.limit = query.limit()?;
    list.at = query.number("at")?;
    if with_values {
        list.max_value_bytes = PAGE_VALUE_BYTES;
    }

    let page = app.reader.list(&list)?;
    let size = |(key, entry): &(kv::Key, kv::Entry)| {
        key.as_bytes().len() + if with_values { entry.value().len() } else { 0 }
    };
    let bytes = page.entries.iter().map(size).chain(page.prefixes.iter().map(String::len)).sum();
    let _room = app.budget.admit_answer(bytes)?;
    Ok(answer::sized(bytes, || {
        let keys =
            page.entries.iter().map(|(key, entry)| answer::key_info(key, entry, with_values));
        let page = KeyPage {
            keys: keys.collect(),
            prefixes: list.delimiter.and(Some(page.prefixes)),
            next_after: page.next_after,
            version: page.version.get(),
        };
        answer::json(app, &page)
    }))
}
