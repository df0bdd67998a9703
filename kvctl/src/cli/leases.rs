//! `kvctl lease`. Each command is one request, but for `list`, which goes through pages, and
//! `renew --keep-alive`, which is the heartbeat of a shell script.

use std::thread;
use std::time::Duration;

use crate::Client;
use crate::wire::{LeaseInfo, Ttl};
use serde_json::json;

use crate::cli::failure::{Failure, Result};
use crate::cli::outage::Outage;
use crate::cli::output;
use crate::cli::settings::Settings;

/// Keep many keys alive with one heartbeat
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  lease=$(kvctl lease grant --ttl 10s)
  kvctl put nodes/1 10.0.0.1 --lease $lease
  kvctl lease renew $lease --keep-alive")]
pub(crate) enum Lease {
    /// Make a lease, and print its id
    #[command(after_help = "Examples:\n  kvctl lease grant --ttl 10s")]
    Grant {
        /// How long it lives after each renewal; at least 1s
        #[arg(long, value_name = "DURATION")]
        ttl: Ttl,
    },
    /// Give a lease its full time again, or exit with 1 if it has ended
    #[command(after_help = "Examples:
  kvctl lease renew 42
  kvctl lease renew 42 --keep-alive &")]
    Renew {
        /// The lease
        id: u64,
        /// Go on renewing it, also through an outage, until it ends or kvctl is stopped
        #[arg(long)]
        keep_alive: bool,
    },
    /// Print a lease: its id, time to live, time left, number of keys and owner, with tabs between
    #[command(after_help = "Examples:\n  kvctl lease show 42 --json | jq .remaining_ms")]
    Show {
        /// The lease
        id: u64,
    },
    /// Print each lease that the token may see, as `show` does
    #[command(after_help = "Examples:\n  kvctl lease list")]
    List,
    /// End a lease, and delete its keys
    #[command(after_help = "Examples:\n  kvctl lease revoke 42")]
    Revoke {
        /// The lease
        id: u64,
    },
}

impl Lease {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        match self {
            Self::Grant { ttl } => match client.lease_grant(ttl)? {
                lease if settings.json => output::json(&lease),
                lease => output::line(lease.id),
            },
            Self::Renew { id, keep_alive: true } => keep_alive(&client, id, settings),
            Self::Renew { id, .. } => match client.lease_renew(id)? {
                lease if settings.json => output::json(&lease),
                lease => output::line(format_args!("renewed for {}ms", lease.ttl_ms)),
            },
            Self::Show { id } => {
                output::text(line(&client.lease_get(id)?.ok_or_else(|| absent(id))?, settings)?)
            }
            Self::List => list(&client, settings),
            Self::Revoke { id } => match client.lease_revoke(id)? {
                false => Err(absent(id)),
                true if settings.json => output::json(&json!({"revoked": id})),
                true => output::line("revoked"),
            },
        }
    }
}

fn keep_alive(client: &Client, id: u64, settings: &Settings) -> Result {
    let period = Duration::from_millis(client.lease_renew(id)?.ttl_ms) / 4;
    // A request that hangs must leave time for another.
    let client = client.with_timeout(settings.timeout.min(period));
    let mut outage = Outage::default();
    outage.end();
    loop {
        thread::sleep(period);
        outage.ride_out(|| client.lease_renew(id))?;
    }
}

fn list(client: &Client, settings: &Settings) -> Result {
    let mut after = None;
    loop {
        let page = client.lease_list(after)?;
        let lines = page.leases.iter().map(|lease| line(lease, settings));
        output::text(lines.collect::<Result<String>>()?)?;
        after = page.next_after;
        if after.is_none() {
            return Ok(());
        }
    }
}

fn line(lease: &LeaseInfo, settings: &Settings) -> Result<String> {
    if settings.json {
        return Ok(output::to_json(lease)? + "\n");
    }
    let LeaseInfo { id, ttl_ms, remaining_ms, keys, owner, .. } = lease;
    let owner = owner.as_deref().unwrap_or("-");
    Ok(format!("{id}\t{ttl_ms}ms\t{remaining_ms}ms\t{keys}\t{owner}\n"))
}

fn absent(id: u64) -> Failure {
    Failure::no(format!("there is no lease {id}: it has ended, or never was"))
}
