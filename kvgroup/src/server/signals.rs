//! Stopping on SIGTERM and Ctrl-C, and reloading on SIGHUP.
//!
//! A stop has three stages, so that it ends within five seconds whatever the disk and the clients do:
//! store what is waiting; then tell the writes that are left what became of them; then exit. A
//! process that does not serve yet has nothing to finish, and exits at once.

use std::path::PathBuf;
use std::process;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, sleep_until};

use super::tls::Tls;
use crate::service::{Access, Ownership, Service, Tokens};

/// Until then, writes that are waiting are still stored.
const GIVE_UP_AFTER: Duration = Duration::from_millis(3500);
/// Not even a stuck disk or a client that does not read keeps the process past this.
pub(super) const EXIT_AFTER: Duration = Duration::from_millis(4500);
const WRITE_LOG_WITHIN: Duration = Duration::from_millis(100);

pub(super) async fn stop_on(
    [mut terminate, mut interrupt]: [Signal; 2],
    service: &OnceLock<&Service>,
) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let Some(service) = service.get() else { process::exit(0) };
    let (start, Service { shutdown, queue, .. }) = (Instant::now(), service);
    tracing::info!("stopping");
    shutdown.begin();
    queue.close();
    sleep_until(start + GIVE_UP_AFTER).await;
    if queue.depth() > 0 {
        tracing::warn!(waiting = queue.depth(), "out of time; refusing the writes that are left");
    }
    queue.give_up();
    sleep_until(start + EXIT_AFTER).await;
    let code = exit_code(service);
    sleep(WRITE_LOG_WITHIN).await;
    process::exit(code.into());
}

/// A stop fails if the disk alone has some writes, since the machine may be about to go.
pub(super) fn exit_code(service: &Service) -> u8 {
    let is_shipped = service.ownership.as_ref().is_none_or(Ownership::has_shipped_all);
    if is_shipped || service.is_replaced() {
        return 0;
    }
    tracing::error!("the archive lacks the last writes; start this server again to ship them");
    1
}

/// A file that cannot be used leaves what was loaded before in force.
pub(super) async fn reload_on(
    mut hangups: Signal,
    access: &Access,
    tokens: Option<PathBuf>,
    tls: Option<Tls>,
) {
    while hangups.recv().await.is_some() {
        if let Some(path) = &tokens {
            match block_in_place(|| Tokens::load(path)) {
                Ok(tokens) => {
                    let grants = tokens.len();
                    access.reload(tokens);
                    tracing::info!(grants, "tokens reloaded");
                }
                Err(cause) => tracing::error!(%cause, "tokens not reloaded; the old ones stay"),
            }
        }
        match tls.as_ref().map(|tls| block_in_place(|| tls.reload())) {
            Some(Ok(())) => tracing::info!("certificate reloaded"),
            Some(Err(cause)) => {
                tracing::error!(%cause, "certificate not reloaded; the old one stays")
            }
            None => {}
        }
    }
}
