//! `kvctl log`.

mod append;
mod scan;

use crate::Client;
use crate::wire::{LogEntry, LogInfo};
use serde_json::json;

use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::{hints, output};

/// Read and extend compare-and-set logs
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  kvctl log append orders 'order 1 placed'
  kvctl log scan orders --follow")]
pub(crate) enum Log {
    Append(append::Append),
    /// Print a log's newest entry: its number, a tab, and its value
    #[command(after_help = "Examples:\n  kvctl log head orders --json | jq .seqno")]
    Head {
        /// The log's name
        log: String,
    },
    Scan(scan::Scan),
    /// Delete a log's old entries; the newest always stays
    #[command(after_help = "Examples:\n  kvctl log truncate orders --below 100")]
    Truncate {
        /// The log's name
        log: String,
        /// Delete the entries below this number
        #[arg(long, value_name = "SEQNO")]
        below: u64,
    },
    /// Delete a log, and close its name so that a stale writer cannot start it again
    #[command(after_help = "Examples:
  kvctl log delete orders
  kvctl log delete orders --forget")]
    Delete {
        /// The log's name
        log: String,
        /// Free the name too, also that of a log that is closed already
        #[arg(long)]
        forget: bool,
    },
    /// List logs: the name, the first number kept and the head, with tabs between
    #[command(after_help = "Examples:\n  kvctl log list shard/")]
    List {
        /// Only logs whose names start with this
        prefix: Option<String>,
    },
}

impl Log {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        match self {
            Self::Append(append) => append.run(&client, settings),
            Self::Head { log } => match client.log_head(&log)? {
                Some(entry) => output::text(line(&entry, settings)?),
                None => Err(absent(&log)),
            },
            Self::Scan(scan) => scan.run(&client, settings),
            Self::Truncate { log, below } => match client.log_truncate(&log, below)? {
                deleted if settings.json => output::json(&json!({"deleted": deleted})),
                deleted => output::line(format_args!("{deleted} deleted")),
            },
            Self::Delete { log, forget } => {
                let existed =
                    if forget { client.log_forget(&log) } else { client.log_delete(&log) };
                match existed? {
                    false => Err(absent(&log)),
                    true if settings.json => output::json(&json!({"closed": !forget})),
                    true if forget => output::line("deleted, and the name is free"),
                    true => output::line("deleted, and the name is closed"),
                }
            }
            Self::List { prefix } => {
                hints::prefix(prefix.as_deref(), settings);
                for_each_log(&client, &prefix.unwrap_or_default(), |log| match settings.json {
                    true => output::json(&log),
                    false => {
                        output::line(format_args!("{}\t{}\t{}", log.name, log.first, log.head))
                    }
                })
            }
        }
    }
}

pub(crate) fn for_each_log(
    client: &Client,
    prefix: &str,
    mut each: impl FnMut(LogInfo) -> Result,
) -> Result {
    let mut after = None;
    loop {
        let page = client.log_list(prefix, after.as_deref())?;
        page.logs.into_iter().try_for_each(&mut each)?;
        after = page.next_after;
        if after.is_none() {
            return Ok(());
        }
    }
}

fn absent(log: &str) -> Failure {
    Failure::no(format!("there is no log {log:?}"))
}

fn line(entry: &LogEntry, settings: &Settings) -> Result<String> {
    Ok(if settings.json {
        output::to_json(entry)? + "\n"
    } else {
        format!("{}\t{}\n", entry.seqno, output::field(entry.value.as_bytes()))
    })
}
