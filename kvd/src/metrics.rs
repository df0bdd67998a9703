//! What `/metrics` shows.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::app::App;

/// The route and the method, both from the table of routes and never from a client.
type RouteLabels = [(&'static str, &'static str); 2];
type StatusLabels = (RouteLabels, [(&'static str, u16); 1]);

/// What is counted as it happens. The rest is read off the store at each scrape.
pub(crate) struct Metrics {
    requests: Family<StatusLabels, Counter>,
    request_seconds: Family<RouteLabels, Histogram, fn() -> Histogram>,
    pub(crate) sync_seconds: Histogram,
    pub(crate) batch_writes: Histogram,
    pub(crate) queue_wait_seconds: Histogram,
    pub(crate) shed_writes: Counter,
    pub(crate) abandoned_writes: Counter,
    pub(crate) housekeeping_failures: Counter,
    pub(crate) watchers: Gauge,
    pub(crate) connections: Gauge,
}

/// Counts one in a gauge for as long as it lives.
pub(crate) struct Counted(&'static Gauge);

impl Counted {
    pub(crate) fn new(gauge: &'static Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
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
            sync_seconds: seconds(),
            batch_writes: Histogram::new(exponential_buckets(1.0, 2.0, 13)),
            queue_wait_seconds: seconds(),
            shed_writes: Counter::default(),
            abandoned_writes: Counter::default(),
            housekeeping_failures: Counter::default(),
            watchers: Gauge::default(),
            connections: Gauge::default(),
        }
    }

    pub(crate) fn note_request(
        &self,
        route: &'static str,
        method: &'static str,
        status: u16,
        seconds: f64,
    ) {
        let labels = [("route", route), ("method", method)];
        self.requests.get_or_create(&(labels, [("status", status)])).inc();
        self.request_seconds.get_or_create(&labels).observe(seconds);
    }
}

pub(crate) fn render(app: &App) -> String {
    let (metrics, stats) = (&app.metrics, app.reader.stats());
    let mut registry = Registry::with_prefix("kv");
    registry.register("requests", "Requests answered", metrics.requests.clone());
    let request_seconds = metrics.request_seconds.clone();
    registry.register("request_seconds", "Time until an answer starts", request_seconds);
    for (name, help, histogram) in [
        ("sync_seconds", "Time that a batch waits for the disk", &metrics.sync_seconds),
        ("batch_writes", "Writes in a batch", &metrics.batch_writes),
        ("queue_wait_seconds", "Wait of each batch's oldest write", &metrics.queue_wait_seconds),
    ] {
        registry.register(name, help, histogram.clone());
    }
    for (name, help, count) in [
        ("writes", "Writes stored", stats.writes),
        ("syncs", "Syncs that stored writes", stats.syncs),
        ("snapshots", "Snapshots taken", stats.snapshots),
        ("shed_writes", "Writes refused as overload", metrics.shed_writes.get()),
        ("abandoned_writes", "Queued writes whose client left", metrics.abandoned_writes.get()),
        (
            "housekeeping_failures",
            "Failed snapshots and segments",
            metrics.housekeeping_failures.get(),
        ),
    ] {
        registry.register(name, help, ConstCounter::new(count));
    }
    for (name, help, level) in [
        ("healthy", "1 while writes can be stored", u64::from(stats.health == kv::Health::Ok)),
        ("version", "The newest version", stats.version.get()),
        ("oldest_version", "The oldest version in the history", stats.oldest_version.get()),
        ("keys", "Keys", stats.keys),
        ("logs", "Compare-and-set logs", stats.logs),
        ("memory_bytes", "Memory of keys and logs", stats.memory_bytes),
        ("max_memory_bytes", "The budget for keys and logs", app.limits.max_memory_bytes),
        ("disk_bytes", "Size of the store's files", stats.disk_bytes),
        ("queue_depth", "Writes that are waiting", app.queue.depth() as u64),
        ("in_flight_bytes", "Memory of bodies and answers in flight", app.budget.used_bytes()),
    ] {
        registry.register(name, help, ConstGauge::new(i64::try_from(level).unwrap_or(i64::MAX)));
    }
    registry.register("watchers", "Open watches and waiting reads", metrics.watchers.clone());
    registry.register("connections", "Open connections", metrics.connections.clone());
    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    text
}
