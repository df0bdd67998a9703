//! `kvctl del`.
//!
//! A prefix is deleted in one transaction if the server allows so many keys. Otherwise it is listed
//! and deleted a page at a time, which is not atomic, so the user is told.

use clap::builder::NonEmptyStringValueParser;
use kvctl::wire::{MAX_TXN_ITEMS, Op, OpResult, ProblemKind, Txn};
use kvctl::{Client, Error, ListQuery};
use serde_json::json;

use super::absent;
use crate::failure::{Failure, Result};
use crate::settings::Settings;
use crate::when::parse_version;
use crate::{hints, output, progress};

/// Delete a key, or every key under a prefix
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl del greeting
  kvctl del greeting --if-match 7
  kvctl del --prefix tmp/")]
pub(crate) struct Del {
    /// The key
    #[arg(required_unless_present = "prefix")]
    key: Option<String>,
    /// Delete it only if it has this version
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    if_match: Option<u64>,
    /// Delete every key that starts with this: up to 10,000 at once, more in batches
    #[arg(long, conflicts_with_all = ["key", "if_match"])]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    prefix: Option<String>,
}

impl Del {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        hints::prefix(self.prefix.as_deref(), settings);
        let deleted = match (self.key, self.if_match) {
            (Some(key), Some(version)) if client.delete_if(&key, version)? => 1,
            (Some(key), None) if client.delete(&key)? => 1,
            (Some(key), _) => return Err(absent(&key)),
            (None, _) => delete_prefix(&client, &self.prefix.unwrap_or_default())?,
        };
        if settings.json {
            output::json(&json!({"deleted": deleted}))
        } else {
            output::line(format_args!("{deleted} deleted"))
        }
    }
}

fn delete_prefix(client: &Client, prefix: &str) -> Result<u64> {
    match delete(client, vec![Op::delete_prefix(prefix)]) {
        Err(error) if error.is(ProblemKind::OperationFailed) => {}
        deleted => return Ok(deleted?),
    }
    output::note("too many keys to delete at once; deleting them in batches");
    let bar = progress::counting("keys deleted", None);
    let midway = |error| Failure::from(error).midway(format!("{} deleted, then", bar.position()));
    let mut query = ListQuery::default();
    query.prefix = prefix.to_owned();
    query.limit = Some(MAX_TXN_ITEMS as u64);
    loop {
        let page = client.list(&query).map_err(midway)?;
        let ops = page.keys.into_iter().map(|info| Op::delete(info.key)).collect();
        bar.inc(delete(client, ops).map_err(midway)?);
        query.after = page.next_after;
        if query.after.is_none() {
            return Ok(bar.position());
        }
    }
}

/// Runs deleting `ops`, in halves if they are too much for one request, and counts the keys.
fn delete(client: &Client, mut ops: Vec<Op>) -> Result<u64, Error> {
    let count =
        |result| if let Some(OpResult::Deleted { deleted, .. }) = result { deleted } else { 0 };
    match client.txn(&Txn::new([], ops.as_slice())) {
        Err(error) if error.is(ProblemKind::TooLarge) && ops.len() > 1 => {
            let rest = ops.split_off(ops.len() / 2);
            Ok(delete(client, ops)? + delete(client, rest)?)
        }
        answer => Ok(answer?.results.into_iter().map(count).sum()),
    }
}
