//! `kvctl health`, for probes. Docker reserves the exit code 2, so every failure here is a 1.

use crate::cli::failure::{Failure, NO, Result};
use crate::cli::output;
use crate::cli::settings::Settings;

/// Exit with 0 if the server can store writes, and otherwise with 1; it asks once, and needs no token
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl health --timeout 2s
  until kvctl health; do sleep 1; done")]
pub(crate) struct Health {}

impl Health {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let ask = || Ok(settings.plain_client()?.health()?);
        let health = ask().map_err(|failure| Failure { code: NO, ..failure })?;
        let printed = match settings.json {
            true => output::json(&health),
            false => output::line(output::field(health.status.as_bytes())),
        };
        if health.status == "ok" {
            return printed;
        }
        Err(Failure::no(health.detail.unwrap_or_else(|| "the server takes no writes".to_owned())))
    }
}
