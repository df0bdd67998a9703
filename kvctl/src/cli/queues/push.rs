//! `kvctl push`.

use crate::PutOptions;
use crate::wire::{Delay, Ttl};
use serde_json::json;

use crate::cli::failure::Result;
use crate::cli::input::Value;
use crate::cli::output;
use crate::cli::settings::Settings;

/// Add a job to the end of a queue, and print its key
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl push jobs/ 'resize a.png'
  kvctl push mail/ --file message.eml --delay 5m --ttl 1d")]
pub(crate) struct Push {
    /// The queue: a prefix that ends in /
    #[arg(value_parser = parse_queue)]
    prefix: String,
    #[command(flatten)]
    value: Value,
    /// Keep the job from workers for this long
    #[arg(long, value_name = "DURATION")]
    delay: Option<Delay>,
    /// Let the job expire after this long, such as 30s or 7d
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Ttl>,
    /// Let the job live as long as this lease
    #[arg(long, value_name = "ID", conflicts_with = "ttl")]
    lease: Option<u64>,
}

impl Push {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let options = PutOptions::default().ttl(self.ttl).lease(self.lease).delay(self.delay);
        let (key, version) = client.push_with(&self.prefix, self.value.read(&client)?, options)?;
        if settings.json {
            output::json(&json!({"key": key, "version": version}))
        } else {
            output::line(key)
        }
    }
}

fn parse_queue(text: &str) -> Result<String, &'static str> {
    text.ends_with('/').then(|| text.to_owned()).ok_or("a queue's name ends in /, such as jobs/")
}
