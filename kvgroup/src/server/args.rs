//! The flags that both servers take.
//!
//! A limit whose default depends on the machine is an `Option` here, and `limits` fills it in.

use std::env;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::{Arg, value_parser};

use crate::http::Origin;
use kv::wire::Ttl;

const MAX_VALUE_BYTES: u64 = 256 << 20;

/// How to serve. Each flag also reads a `KV_*` variable, unless that is empty.
#[derive(Debug, Clone, clap::Parser)]
#[command(about = None, long_about = None, mut_args = ignore_empty_variable)]
pub struct Args {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, env = "KV_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7001")]
    #[arg(value_parser = address)]
    pub(crate) listen: SocketAddr,

    /// A second port, for /livez, /readyz, /healthz and /metrics, which is open from the start
    #[arg(long, env = "KV_PROBE_LISTEN", value_name = "ADDR", value_parser = address)]
    pub(crate) probe_listen: Option<SocketAddr>,

    /// The data directory, which is created if need be
    #[arg(long, env = "KV_DATA", value_name = "DIR", default_value = "data")]
    pub(crate) data: PathBuf,

    /// A file with a line for each grant, TOKEN read|write|metrics|admin and an optional prefix; SIGHUP
    /// reloads it
    #[arg(long, env = "KV_TOKENS", value_name = "FILE", help_heading = "Access")]
    pub(crate) tokens: Option<PathBuf>,

    /// Serve anyone who can connect, also beyond loopback
    #[arg(long, env = "KV_ALLOW_ANONYMOUS", help_heading = "Access")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub(crate) allow_anonymous: bool,

    /// A name besides localhost by which clients without a token may reach the server
    #[arg(long, env = "KV_ALLOW_HOST", value_name = "NAME", help_heading = "Access")]
    #[arg(value_delimiter = ',')]
    pub(crate) allow_host: Vec<String>,

    /// A site whose pages may use the API from a browser: its scheme, host and any port
    #[arg(long, env = "KV_ALLOW_ORIGIN", value_name = "ORIGIN", help_heading = "Access")]
    #[arg(value_delimiter = ',')]
    pub(crate) allow_origin: Vec<Origin>,

    /// Serve HTTPS with this PEM certificate chain; SIGHUP reloads it
    #[arg(long, env = "KV_TLS_CERT", value_name = "FILE", help_heading = "Access")]
    #[arg(requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, env = "KV_TLS_KEY", value_name = "FILE", help_heading = "Access")]
    #[arg(requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,

    /// Accept client certificates from this PEM authority; each stands for the token named by its
    /// common name, and without --tokens one is required; SIGHUP reloads it
    #[arg(long, env = "KV_TLS_CLIENT_CA", value_name = "FILE", help_heading = "Access")]
    #[arg(requires = "tls_cert")]
    pub(crate) tls_client_ca: Option<PathBuf>,

    /// Write a line of JSON to standard error for each request
    #[arg(long, env = "KV_ACCESS_LOG", help_heading = "Access")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub(crate) access_log: bool,

    /// The largest value or log entry, up to 256MiB; a transaction may be twice as large; by default
    /// 8MiB, or less if memory is small
    #[arg(long, env = "KV_MAX_VALUE", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = value_size)]
    pub(crate) max_value: Option<u64>,

    /// The most writes that share one sync
    #[arg(long, env = "KV_BATCH", value_name = "N", help_heading = "Limits")]
    #[arg(default_value = "4096")]
    pub batch: NonZeroUsize,

    /// The most writes that may wait for their turn
    #[arg(long, env = "KV_QUEUE", value_name = "N", help_heading = "Limits")]
    #[arg(default_value = "8192", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(crate) queue: u32,

    /// The memory for request bodies and answers in flight; by default
    /// 256MiB, or less if memory is small
    #[arg(long, env = "KV_QUEUE_MEMORY", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = size)]
    pub(crate) queue_memory: Option<u64>,

    /// The memory for keys and logs; by default
    /// half of the machine's or container's, or less if that is small
    #[arg(long, env = "KV_MAX_MEMORY", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = size)]
    pub(crate) max_memory: Option<u64>,

    /// The memory for recent changes, which serve watches and reads of the past; by default
    /// 64MiB, or less if memory is small
    #[arg(long, env = "KV_HISTORY_MEMORY", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = size)]
    pub(crate) history_memory: Option<u64>,

    /// The disk space for older changes, or 0 to keep none; by default 1GiB of log and the snapshot
    /// before it, within a tenth of the disk
    #[arg(long, env = "KV_HISTORY_DISK", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = size)]
    pub(crate) history_disk: Option<u64>,

    /// How far back the history on disk goes, while it has the space
    #[arg(long, env = "KV_HISTORY_KEEP", value_name = "TIME", help_heading = "Limits")]
    #[arg(default_value = "7d", value_parser = time_with_unit)]
    pub(crate) history_keep: Duration,

    /// The memory for the answers of writes with an Idempotency-Key; by default
    /// 128MiB, or less if memory is small
    #[arg(long, env = "KV_IDEMPOTENCY_MEMORY", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = size)]
    pub(crate) idempotency_memory: Option<u64>,

    /// The most open connections, as far as the descriptor limit allows; by default
    /// 10000, or fewer if memory is small
    #[arg(long, env = "KV_MAX_CONNECTIONS", value_name = "N", help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub(crate) max_connections: Option<u32>,

    /// How long a connection may take to send a request's head, idle time included
    #[arg(long, env = "KV_IDLE_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    #[arg(default_value = "60s", value_parser = timeout)]
    pub(crate) idle_timeout: Duration,

    /// How long a client may stall while it sends a body or reads an answer
    #[arg(long, env = "KV_STALL_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    #[arg(default_value = "30s", value_parser = timeout)]
    pub(crate) stall_timeout: Duration,

    /// Copy the log and snapshots to a directory, or to s3://bucket/prefix with the usual AWS_*
    /// variables
    #[arg(long, env = "KV_ARCHIVE", value_name = "URL", help_heading = "Archive")]
    #[arg(hide_env_values = true)]
    pub(crate) archive: Option<String>,

    /// How long a write may wait to be shipped
    #[arg(long, env = "KV_ARCHIVE_EVERY", value_name = "TIME", help_heading = "Archive")]
    #[arg(default_value = "1s", value_parser = timeout)]
    pub(crate) archive_every: Duration,

    /// How far back a restore can go
    #[arg(long, env = "KV_ARCHIVE_KEEP", value_name = "TIME", help_heading = "Archive")]
    #[arg(default_value = "7d", value_parser = time_with_unit)]
    pub(crate) archive_keep: Duration,

    /// Answer and show a write only once the archive has it too
    #[arg(long, env = "KV_ARCHIVE_WAIT", help_heading = "Archive")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub(crate) archive_wait: bool,

    /// If the data directory holds no store, restore the archive's and take over, even from a server
    /// that is running
    #[arg(long, env = "KV_ARCHIVE_RESTORE", help_heading = "Archive")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub(crate) archive_restore: bool,

    /// Serve if no other server does; otherwise follow the archive, and take over when its owner
    /// stops. It implies --archive-wait
    #[arg(long, env = "KV_STANDBY", help_heading = "Archive")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub(crate) standby: bool,

    /// How long the owner must have been silent before a standby takes over; at least 2s
    #[arg(long, env = "KV_FAILOVER_AFTER", value_name = "TIME", help_heading = "Archive")]
    #[arg(default_value = "5s", value_parser = failover_time)]
    pub(crate) failover_after: Duration,
}

/// Compose and systemd pass a variable that has no value as an empty one. This also covers the
/// flags that a program declares before it flattens [`Args`] into its own.
fn ignore_empty_variable(flag: Arg) -> Arg {
    let ours = flag.get_env().filter(|name| name.as_encoded_bytes().starts_with(b"KV_"));
    if ours.and_then(env::var_os).is_some_and(|value| value.is_empty()) {
        flag.env(None)
    } else {
        flag
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.trim().to_socket_addrs().map(|all| all.min_by_key(SocketAddr::is_ipv6));
    match found {
        Ok(Some(address)) => Ok(address),
        Ok(None) => Err("that name has no address".to_owned()),
        Err(error) => Err(format!("{error}; write it like 127.0.0.1:7001 or [::1]:7001")),
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    let size = text.trim().parse::<ByteSize>().map(|size| size.as_u64());
    size.map_err(|_| "not a size; write it in bytes, or like 64MiB or 1GB")
}

fn value_size(text: &str) -> Result<u64, &'static str> {
    Some(size(text)?)
        .filter(|size| (1..=MAX_VALUE_BYTES).contains(size))
        .ok_or("must be from 1 byte to 256MiB")
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let time = text.trim().parse().map(Ttl::get);
    time.map_err(|_| "not a time above zero; write it like 500ms, 30s or 5m")
}

/// For a time that is usually days, where a bare number would be taken for seconds.
fn time_with_unit(text: &str) -> Result<Duration, &'static str> {
    let has_unit = text.trim().ends_with(char::is_alphabetic);
    timeout(text).ok().filter(|_| has_unit).ok_or("not a time with a unit; write it like 12h or 7d")
}

fn failover_time(text: &str) -> Result<Duration, &'static str> {
    Some(timeout(text)?)
        .filter(|time| *time >= Duration::from_secs(2))
        .ok_or("must be at least 2s, since the owner shows that it is alive once a second")
}
