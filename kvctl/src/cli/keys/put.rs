//! `kvctl put`.

use crate::wire::{ProblemKind, Ttl};
use crate::{Condition, PutOptions};
use serde_json::json;

use crate::cli::failure::{Failure, Result};
use crate::cli::input::Value;
use crate::cli::output;
use crate::cli::settings::Settings;
use crate::cli::when::parse_version;

/// Store a value, and print its version
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl put greeting hello
  kvctl put logo --file logo.png
  date | kvctl put heartbeat --ttl 30s
  kvctl put nodes/1 10.0.0.1 --lease 42
  kvctl put leader node-1 --create
  kvctl put greeting goodbye --if-match 7")]
pub(crate) struct Put {
    /// The key
    key: String,
    #[command(flatten)]
    value: Value,
    /// Store it only if the key has this version
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    if_match: Option<u64>,
    /// Store it only if the key does not exist
    #[arg(long, conflicts_with = "if_match")]
    create: bool,
    /// Let the key expire after this long, such as 30s or 7d
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Ttl>,
    /// Let the key live as long as this lease
    #[arg(long, value_name = "ID", conflicts_with = "ttl")]
    lease: Option<u64>,
}

impl Put {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let condition =
            self.if_match.map(Condition::Version).or(self.create.then_some(Condition::Absent));
        let options = PutOptions::default().condition(condition).ttl(self.ttl).lease(self.lease);
        let stored = client.put_with(&self.key, self.value.read(&client)?, options);
        let version = stored.map_err(|error| match Failure::from(error) {
            failure if self.create && failure.is(ProblemKind::ConditionFailed) => {
                failure.reworded(format!("the key {:?} already exists", self.key))
            }
            failure => failure,
        })?;
        if settings.json {
            output::json(&json!({"key": self.key, "version": version}))
        } else {
            output::line(version)
        }
    }
}
