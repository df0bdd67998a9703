//! Logging what happens to the store between requests: changes of its health, and steps of the clock.
//!
//! Looking once a second logs each change once, however many writes it refuses.

use std::time::Duration;

use kv::Health;
use tokio::time::timeout;

use super::Service;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The word for `health` in answers and in the log.
pub(crate) fn health_name(health: Health) -> &'static str {
    match health {
        Health::Ok => "ok",
        Health::DiskFull => "disk-full",
        Health::MemoryFull => "memory-full",
        Health::Unavailable => "unavailable",
        _ => "failed",
    }
}

/// Runs until the server stops, and takes a last look then.
pub(super) async fn monitor(service: &Service) {
    let Service { reader, shutdown, .. } = service;
    let (mut last_health, mut last_steps) = (Health::Ok, 0);
    loop {
        let is_last_look = shutdown.has_begun();
        let (stats, steps) = (reader.stats(), reader.clock_steps());
        let (health, cause) = (health_name(stats.health), stats.cause.as_deref());
        match stats.health {
            same if same == last_health => {}
            // The commit that met the fence has failed, and the archive has said why.
            _ if service.is_replaced() => {}
            Health::Ok => tracing::info!(health, "writes are taken again"),
            Health::Failed => tracing::error!(
                health,
                cause,
                "the log failed, so no write is taken until a restart"
            ),
            _ => tracing::warn!(health, cause, "writes are being refused"),
        }
        if steps.count > last_steps {
            tracing::warn!(
                by_ms = steps.last_millis,
                "the wall clock was stepped, and deadlines of keys go by it"
            );
        }
        (last_health, last_steps) = (stats.health, steps.count);
        if is_last_look {
            return;
        }
        let _ = timeout(LOOK_EVERY, shutdown.begun()).await;
    }
}
