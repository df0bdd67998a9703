//! `kvctl log append`.

use crate::Client;
use serde_json::json;

use crate::cli::failure::Result;
use crate::cli::input::Value;
use crate::cli::output;
use crate::cli::settings::Settings;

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
            None => client.log_append_next(&self.log, value)?,
        };
        if settings.json { output::json(&json!({"seqno": seqno})) } else { output::line(seqno) }
    }
}
