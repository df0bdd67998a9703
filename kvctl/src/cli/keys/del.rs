//! `kvctl del`.
//!
//! A prefix is deleted in one transaction if the server allows so many keys. Otherwise it is listed
//! and deleted a page at a time, which is not atomic, so the user is told.

use crate::wire::{MAX_TXN_ITEMS, Op, OpResult, ProblemKind, Txn};
use crate::{Client, Error, ListQuery};
use clap::builder::NonEmptyStringValueParser;
use serde::Serialize;

use super::{absent, with_way_round};
use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::when::parse_version;
use crate::cli::{hints, output, progress, rollback};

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
        let mut deletion = Deletion::default();
        match (self.key, self.if_match) {
            (Some(key), version) => {
                let deleted = match version {
                    Some(version) => client.delete_if(&key, version),
                    None => client.delete(&key),
                };
                if !deleted.map_err(|error| with_way_round(&key, error.into()))? {
                    return Err(absent(&key));
                }
                deletion.deleted = 1;
            }
            (None, _) => {
                let prefix = self.prefix.unwrap_or_default();
                let ended = deletion.of_prefix(&client, &prefix);
                if let Some(version) = deletion.rollback_to.filter(|_| !settings.json) {
                    let command =
                        rollback::command(settings, &rollback::Scope::Prefix(prefix), version, "");
                    output::note(format_args!("to undo this while the history lasts: {command}"));
                }
                ended?;
            }
        }
        if settings.json {
            output::json(&deletion)
        } else {
            output::line(format_args!("{} deleted", deletion.deleted))
        }
    }
}

#[derive(Default, Serialize)]
struct Deletion {
    deleted: u64,
    /// The last version at which none of the keys had been deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    rollback_to: Option<u64>,
}

impl Deletion {
    fn of_prefix(&mut self, client: &Client, prefix: &str) -> Result {
        match self.run(client, &[Op::delete_prefix(prefix)]) {
            Err(error) if error.is(ProblemKind::OperationFailed) => {}
            ended => return Ok(ended?),
        }
        output::note("too many keys to delete at once; deleting them in batches");
        (self.in_batches(client, prefix))
            .map_err(|error| Failure::from(error).midway(format!("{} deleted, then", self.deleted)))
    }

    fn in_batches(&mut self, client: &Client, prefix: &str) -> Result<(), Error> {
        let bar = progress::counting("keys deleted", None);
        let mut query = ListQuery {
            prefix: prefix.to_owned(),
            limit: Some(MAX_TXN_ITEMS as u64),
            ..ListQuery::default()
        };
        loop {
            let page = client.list(&query)?;
            let ops: Vec<_> = page.keys.into_iter().map(|info| Op::delete(info.name())).collect();
            self.run(client, &ops)?;
            bar.set_position(self.deleted);
            query.after = page.next_after;
            if query.after.is_none() {
                return Ok(());
            }
        }
    }

    /// Runs deleting `ops`, in halves if they are too much for one request, and counts the keys.
    fn run(&mut self, client: &Client, ops: &[Op]) -> Result<(), Error> {
        let answer = match client.txn(&Txn::new([], ops)) {
            Err(error) if error.is(ProblemKind::TooLarge) && ops.len() > 1 => {
                let (front, back) = ops.split_at(ops.len() / 2);
                return self.run(client, front).and_then(|()| self.run(client, back));
            }
            answer => answer?,
        };
        for result in answer.results {
            if let Some(OpResult::Deleted { deleted: deleted @ 1.., .. }) = result {
                self.deleted += deleted;
                self.rollback_to.get_or_insert(answer.version.saturating_sub(1));
            }
        }
        Ok(())
    }
}
