//! Stopping on SIGTERM and Ctrl-C, and reloading on SIGHUP.
//!
//! A stop has three stages, so that it ends within five seconds whatever the disk and the clients do:
//! store what is waiting; then tell the writes that are left what became of them; then exit.

use std::path::PathBuf;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep_until};

use super::tls::Tls;
use crate::service::{Access, Queue, Shutdown, Tokens};

/// Until then, writes that are waiting are still stored.
const GIVE_UP_AFTER: Duration = Duration::from_millis(3500);
/// Not even a stuck disk or a client that does not read keeps the process past this.
const EXIT_AFTER: Duration = Duration::from_millis(4500);

pub(super) async fn stop_on(
    [mut terminate, mut interrupt]: [Signal; 2],
    shutdown: &Shutdown,
    queue: &Queue,
) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let start = Instant::now();
    tracing::info!("stopping");
    shutdown.begin();
    queue.close();
    sleep_until(start + GIVE_UP_AFTER).await;
    tracing::warn!(waiting = queue.depth(), "out of time; refusing the writes that are left");
    queue.give_up();
    sleep_until(start + EXIT_AFTER).await;
    std::process::exit(0);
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
