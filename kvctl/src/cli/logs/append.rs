//! `kvctl log append`. The first release's server has only compare-and-set. With that one, appending
//! at the next free number is an optimistic loop: try the number after the head, and on a conflict
//! the one after the new head.

use std::time::{Duration, Instant};

use kvctl::Client;
use kvctl::wire::ProblemKind;
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::input::Value;
use crate::output;
use crate::settings::Settings;

/// Add an entry to a log, and print its number
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl log append orders 'order 1 placed'
  kvctl log append epochs node-1 --seqno 4")]
pub(crate) struct Append {
    /// The log's name
    log: String,
    #[command(flatten)]
    value: Value,
    /// Win exactly this number, or exit with 1; without it, take the next that is free
    #[arg(long)]
    seqno: Option<u64>,
}

impl Append {
    pub(super) fn run(self, client: &Client, settings: &Settings) -> Result {
        let value = self.value.read(client)?;
        let seqno = match self.seqno {
            Some(seqno) => client.log_append(&self.log, seqno, value).map(|()| seqno)?,
            None => match client.log_append_next(&self.log, &value) {
                Err(error) if error.is(ProblemKind::MethodNotAllowed) => {
                    race_for_next(client, &self.log, &value, settings.timeout)?
                }
                seqno => seqno?,
            },
        };
        if settings.json { output::json(&json!({"seqno": seqno})) } else { output::line(seqno) }
    }
}

/// Races other writers until it wins a number. Each refusal names the head to follow.
fn race_for_next(client: &Client, log: &str, value: &[u8], timeout: Duration) -> Result<u64> {
    let started = Instant::now();
    let mut head = client.log_head(log)?.map(|entry| entry.seqno);
    loop {
        let seqno = head.map_or(0, |head| head.saturating_add(1));
        let Err(error) = client.log_append(log, seqno, value) else { return Ok(seqno) };
        head = error.problem().and_then(|problem| problem.head).ok_or(error)?;
        if started.elapsed() > timeout {
            return Err(Failure::unfinished(
                "other writers won every number in time, and nothing was appended; try again",
            ));
        }
    }
}
