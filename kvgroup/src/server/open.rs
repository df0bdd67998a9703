//! Opening the store, and with `--archive` becoming its owner. A standby waits here for its turn.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use kv::archive;
use kv::archive::owner::{self, Owner};
use kv::wire::Limits;
use kv::{Options, Store};

use super::args::Args;
use super::probes::Phase;
use super::start::StartError;
use crate::service::{Metrics, start_housekeeper};

pub(super) fn open_store(
    args: &Args,
    limits: &Limits,
    metrics: &'static Metrics,
    phase: &Phase,
) -> Result<(Store, Option<Arc<Owner>>), StartError> {
    let mut options = Options::default();
    options.max_memory_bytes = limits.max_memory_bytes;
    options.history_bytes = limits.history_memory_bytes;
    options.history_disk_bytes = args.history_disk;
    options.history_keep = args.history_keep;
    options.idempotency_bytes = limits.idempotency_memory_bytes;
    let open =
        || Store::open(&args.data, options.clone()).inspect(|it| start_housekeeper(it, metrics));
    let failed = |error| match error {
        archive::Error::Store(kv::Error::Damaged(damage)) => {
            StartError::Damaged(damage, args.data.clone())
        }
        error => StartError::Store(error),
    };
    let Some(url) = &args.archive else {
        if args.archive_wait || args.archive_restore || args.standby {
            return Err(StartError::NoArchive);
        }
        let store = open().map_err(|error| failed(error.into()))?;
        owner::note_start_without_archive(&args.data).map_err(failed)?;
        return Ok((store, None));
    };
    let settings = owner::Settings {
        data: args.data.clone(),
        every: args.archive_every,
        keep: args.archive_keep,
        wait: args.archive_wait || args.standby,
        restore: args.archive_restore,
        failover_after: args.standby.then_some(args.failover_after),
        flags: flags_of_the_group(args),
        max_memory_bytes: limits.max_memory_bytes,
        history_bytes: args.history_disk.unwrap_or(1 << 30),
        sizes: owner::Sizes::for_budget(limits.queue_memory_bytes),
    };
    let tell =
        |following| *phase.following.lock() = args.standby.then(|| (following, Instant::now()));
    let (store, owner) =
        owner::start(url.trim(), settings, Box::new(open), tell).map_err(failed)?;
    Ok((store, Some(owner)))
}

/// Where these differ, a failover would lock clients out, let strangers in, or delete the past.
fn flags_of_the_group(args: &Args) -> BTreeMap<String, String> {
    let given = |is_given| if is_given { "given" } else { "not given" }.to_owned();
    let flags = [
        ("archive-keep", format!("{:?}", args.archive_keep)),
        ("history-keep", format!("{:?}", args.history_keep)),
        ("max-value", args.max_value.map_or_else(|| given(false), |it| it.to_string())),
        ("tokens", given(args.tokens.is_some())),
        ("tls-cert", given(args.tls_cert.is_some())),
        ("tls-client-ca", given(args.tls_client_ca.is_some())),
    ];
    flags.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
