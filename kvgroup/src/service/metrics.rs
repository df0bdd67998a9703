//! What `/metrics` shows.
//!
//! Events are counted as they happen. Levels, such as the number of keys, are read at each scrape,
//! so they cost a request nothing.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use kv::Key;
use parking_lot::Mutex;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::committer::BatchMetrics;
use kv::archive::owner::{Following, NotOwner};
use kv::wire::ArchiveStatus;

const OWNER_HELP: &str = "1 while this server owns the archive and may answer";

/// The route and the method, both from the table of routes and never from a client.
type RouteLabels = [(&'static str, &'static str); 2];
type StatusLabels = (RouteLabels, [(&'static str, u16); 1]);

pub(crate) struct Metrics {
    requests: Family<StatusLabels, Counter>,
    request_seconds: Family<RouteLabels, Histogram, fn() -> Histogram>,
    /// By the token's name, and then by [`TokenResult`].
    token_requests: Mutex<BTreeMap<Key, [u64; 3]>>,
    pub(crate) dropped_access_lines: Counter,
    pub(super) batches: BatchMetrics,
    pub(crate) shed_writes: Counter,
    pub(crate) housekeeping_failures: Counter,
    pub(crate) watchers: Gauge,
    pub(crate) lock_waiters: Gauge,
    pub(crate) claim_waiters: Gauge,
    pub(crate) connections: Gauge,
    /// Set only with TLS.
    pub(crate) certificate_expiry: OnceLock<Gauge>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TokenResult {
    Ok,
    Denied,
    Failed,
}

/// The levels at the time of a scrape.
pub(super) struct Readings {
    pub(super) store: kv::Stats,
    pub(super) max_memory_bytes: u64,
    pub(super) queue_depth: usize,
    pub(super) in_flight_bytes: u64,
    pub(super) archive: Option<ArchiveStatus>,
    pub(super) not_owner: Option<NotOwner>,
}

/// Counts the requests of one endpoint. It looks each of its series up once, at the first request
/// that needs it, so that no later one hashes labels and unused series are not shown.
pub(crate) struct RequestMeter {
    metrics: &'static Metrics,
    labels: RouteLabels,
    seconds: OnceLock<Histogram>,
    /// Indexed by the status less 200. No handler answers with one outside 200 to 599.
    by_status: [OnceLock<Counter>; 400],
}

impl RequestMeter {
    pub(crate) fn new(
        metrics: &'static Metrics,
        route: &'static str,
        method: &'static str,
    ) -> Self {
        let labels = [("route", route), ("method", method)];
        Self {
            metrics,
            labels,
            seconds: OnceLock::new(),
            by_status: [const { OnceLock::new() }; 400],
        }
    }

    pub(crate) fn record(&self, status: u16, took: Duration) {
        let Metrics { requests, request_seconds, .. } = self.metrics;
        let counter = || requests.get_or_create(&(self.labels, [("status", status)])).clone();
        self.by_status[usize::from(status) - 200].get_or_init(counter).inc();
        let histogram = || request_seconds.get_or_create(&self.labels).clone();
        self.seconds.get_or_init(histogram).observe(took.as_secs_f64());
    }
}

/// Counts one in a gauge for as long as it lives.
pub(crate) struct Counted<'a>(&'a Gauge);

impl<'a> Counted<'a> {
    pub(crate) fn new(gauge: &'a Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// From 100 microseconds to 13 seconds.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.0001, 2.0, 18))
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self {
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(seconds),
            token_requests: Mutex::default(),
            dropped_access_lines: Counter::default(),
            batches: BatchMetrics {
                abandoned_writes: Counter::default(),
                sync_seconds: seconds(),
                batch_writes: Histogram::new(exponential_buckets(1.0, 2.0, 13)),
                queue_wait_seconds: seconds(),
            },
            shed_writes: Counter::default(),
            housekeeping_failures: Counter::default(),
            watchers: Gauge::default(),
            lock_waiters: Gauge::default(),
            claim_waiters: Gauge::default(),
            connections: Gauge::default(),
            certificate_expiry: OnceLock::new(),
        }
    }

    pub(crate) fn count_token_request(&self, name: &Key, result: TokenResult) {
        self.token_requests.lock().entry(name.clone()).or_default()[result as usize] += 1;
    }

    fn token_requests(&self) -> Family<[(&'static str, String); 2], Counter> {
        let family = Family::<_, Counter>::default();
        for (name, counts) in self.token_requests.lock().iter() {
            let name = String::from_utf8_lossy(name.as_bytes());
            for (result, count) in ["ok", "denied", "failed"].into_iter().zip(counts) {
                let labels = [("name", name.to_string()), ("result", result.to_owned())];
                family.get_or_create(&labels).inc_by(*count);
            }
        }
        family
    }

    pub(super) fn render(&self, readings: &Readings) -> String {
        let (stats, batches) = (&readings.store, &self.batches);
        let is_healthy = stats.health == kv::Health::Ok && readings.not_owner.is_none();
        let mut registry = Registry::with_prefix("kv");
        registry.register("requests", "Requests answered", self.requests.clone());
        registry.register("token_requests", "Requests by token", self.token_requests());
        let request_seconds = self.request_seconds.clone();
        registry.register("request_seconds", "Time until an answer starts", request_seconds);
        for (name, help, histogram) in [
            ("sync_seconds", "Time that a batch waits for the disk", &batches.sync_seconds),
            ("batch_writes", "Writes in a batch", &batches.batch_writes),
            (
                "queue_wait_seconds",
                "Wait of each batch's oldest write",
                &batches.queue_wait_seconds,
            ),
        ] {
            registry.register(name, help, histogram.clone());
        }
        for (name, help, count) in [
            ("writes", "Writes stored", stats.writes),
            ("syncs", "Syncs that stored writes", stats.syncs),
            ("snapshots", "Snapshots taken", stats.snapshots),
            ("access_log_dropped", "Lines that found no room", self.dropped_access_lines.get()),
            ("shed_writes", "Writes refused as overload", self.shed_writes.get()),
            ("abandoned_writes", "Queued writes whose client left", batches.abandoned_writes.get()),
            (
                "housekeeping_failures",
                "Failed snapshots and segments",
                self.housekeeping_failures.get(),
            ),
        ] {
            registry.register(name, help, ConstCounter::new(count));
        }
        for (name, help, level) in [
            ("healthy", "1 while writes can be stored", u64::from(is_healthy)),
            ("version", "The newest version", stats.version.get()),
            ("oldest_version", "The oldest version in the history", stats.oldest_version.get()),
            ("keys", "Keys", stats.keys),
            ("logs", "Compare-and-set logs", stats.logs),
            ("leases", "Leases", stats.leases),
            ("memory_bytes", "Memory of keys and logs", stats.memory_bytes),
            ("max_memory_bytes", "The budget for keys and logs", readings.max_memory_bytes),
            ("disk_bytes", "Size of the store's files", stats.disk_bytes),
            ("history_disk_bytes", "Files kept only for the history", stats.history_disk_bytes),
            ("disk_capacity_bytes", "The store's files plus free space", stats.disk_capacity_bytes),
            ("queue_depth", "Writes that are waiting", readings.queue_depth as u64),
            ("in_flight_bytes", "Memory of bodies and answers in flight", readings.in_flight_bytes),
        ] {
            registry.register(
                name,
                help,
                ConstGauge::new(i64::try_from(level).unwrap_or(i64::MAX)),
            );
        }
        let age = ConstGauge::new(stats.oldest_answer_age.unwrap_or_default().as_secs_f64());
        registry.register("oldest_answer_age_seconds", "How far back retries are safe", age);
        registry.register("watchers", "Open watches and waiting reads", self.watchers.clone());
        registry.register("lock_waiters", "Writes in line for a lock", self.lock_waiters.clone());
        registry.register("claim_waiters", "Claims in line for a job", self.claim_waiters.clone());
        registry.register("connections", "Open connections", self.connections.clone());
        if let Some(expiry) = self.certificate_expiry.get() {
            let name = "certificate_expiry_timestamp_seconds";
            registry.register(name, "When the TLS certificate expires", expiry.clone());
        }
        if let Some(archive) = &readings.archive {
            register_archive(&mut registry, archive, readings.not_owner);
        }
        let mut text = String::new();
        encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

fn register_archive(registry: &mut Registry, archive: &ArchiveStatus, not_owner: Option<NotOwner>) {
    for (name, help, level) in [
        ("archive_version", "The newest version in the archive", archive.version.unwrap_or(0)),
        ("archive_owner", OWNER_HELP, not_owner.is_none().into()),
        ("archive_error", "1 while work on the archive fails", archive.error.is_some().into()),
        (
            "archive_fenced",
            "1 once another server has taken over",
            (not_owner == Some(NotOwner::Fenced)).into(),
        ),
    ] {
        registry.register(name, help, ConstGauge::new(level as i64));
    }
    let lag = ConstGauge::new(archive.lag_ms as f64 / 1000.0);
    registry.register("archive_lag_seconds", "Age of the oldest write that is not archived", lag);
    if let Some(standbys) = &archive.standbys {
        let ready = Vec::from_iter(standbys.iter().filter(|it| it.problem.is_none()));
        let count = ConstGauge::new(ready.len() as i64);
        registry.register("standbys", "Standbys that could take over", count);
        register_standby_lag(registry, ready.iter().map(|it| it.lag_ms).min().unwrap_or(0));
    }
}

/// The metrics of a process that does not serve. Without `following` it is still starting.
pub(crate) fn render_standby_metrics(following: Option<&Following>) -> String {
    let mut registry = Registry::with_prefix("kv");
    registry.register("archive_owner", OWNER_HELP, ConstGauge::new(0));
    if let Some(Following { status, .. }) = following {
        let problem = ConstGauge::new(i64::from(status.problem.is_some()));
        registry.register("standby_problem", "1 while this standby is not ready", problem);
        register_standby_lag(&mut registry, status.lag_ms);
    }
    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    text
}

fn register_standby_lag(registry: &mut Registry, lag_ms: u64) {
    let lag = ConstGauge::new(lag_ms as f64 / 1000.0);
    registry.register("standby_lag_seconds", "How far the standby is behind the archive", lag);
}
