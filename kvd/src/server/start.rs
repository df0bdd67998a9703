//! From flags to a server that is listening.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;

use kv::{Options, Store};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;

use super::tls::{Tls, TlsError};
use super::{listener, machine, signals};
use crate::access::{Tokens, TokensError};
use crate::app::App;
use crate::budget::Budget;
use crate::metrics::Metrics;
use crate::wire::Limits;
use crate::writes::{Queue, sweep_forever};
use crate::{Args, Engine, Job};

const MAX_BACKUPS: usize = 2;

pub(super) struct Running {
    pub(super) runtime: Runtime,
    /// Ends once the server has stopped and its connections have closed.
    pub(super) server: JoinHandle<()>,
    pub(super) queue: Receiver<Job>,
    pub(super) engine: Engine,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum StartError {
    #[error(
        "refusing to listen on {0} without tokens, since anyone who reaches it could read and \
         write everything; pass --tokens FILE, or --allow-anonymous if that is what you want"
    )]
    Exposed(SocketAddr),
    #[error("--tokens and --allow-anonymous contradict each other; pass one of them")]
    Contradiction,
    #[error(transparent)]
    Tokens(#[from] TokensError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(
        "{0}. Nothing was changed. Restore a backup into a new directory, or see what a repair \
         would lose with: kvctl repair --data {1:?}"
    )]
    Damaged(kv::Damage, PathBuf),
    #[error(transparent)]
    Store(kv::Error),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, #[source] io::Error),
    #[error("cannot start a thread or take a signal: {0}")]
    System(#[from] io::Error),
}

impl StartError {
    pub(super) fn is_usage(&self) -> bool {
        matches!(self, Self::Exposed(_) | Self::Contradiction)
    }
}

/// The store is opened on the thread that goes on to commit, so that the allocator can use the
/// memory of recovered values again for their successors.
pub(super) fn start(args: Args) -> Result<Running, StartError> {
    let tokens = load_tokens(&args)?;
    let tls = Tls::load(&args)?;
    let runtime = Builder::new_multi_thread()
        .worker_threads(machine::network_threads())
        .thread_name("network")
        .enable_all()
        .build()?;
    let _in_runtime = runtime.enter();
    let hangups = signal(SignalKind::hangup())?;

    let limits = limits(&args);
    let store = open_store(&args, &limits)?;
    let kv::Summary { keys, records, torn_bytes, version, .. } = *store.recovered();
    say(format_args!(
        "recovered {keys} keys from {records} records, cut {torn_bytes} bytes from the end of the log"
    ));
    let socket = listener::bind(args.listen).map_err(|it| StartError::Listen(args.listen, it))?;
    let address = socket.local_addr()?;

    let (queue, jobs) = Queue::new(args.queue as usize, args.batch.get());
    let app: &App = Box::leak(Box::new(App {
        limits,
        reader: store.reader(),
        housekeeper: store.housekeeper(),
        queue,
        budget: Budget::new(args.queue_memory),
        metrics: Metrics::new(),
        tokens: tokens.map(|tokens| watch::Sender::new(Arc::new(tokens))),
        stopping: watch::Sender::new(false),
        backups: Semaphore::new(MAX_BACKUPS),
        compaction: Default::default(),
        args,
    }));
    thread::Builder::new().name("housekeeper".to_owned()).spawn(|| {
        app.housekeeper.run(|cause| {
            app.metrics.housekeeping_failures.inc();
            tracing::warn!(%cause, "housekeeping failed, and will be tried again");
        });
    })?;
    runtime.spawn(sweep_forever(app));
    runtime.spawn(signals::reload_on(hangups, app, tls.clone()));
    let stops = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    runtime.spawn(signals::stop_on(stops, app));
    let server = runtime.spawn(listener::accept_until_stopped(socket, app, tls));

    say(format_args!("listening on {address}"));
    tracing::info!(%address, data = %app.args.data.to_string_lossy().escape_debug(), version = version.get(), "serving");
    let engine = Engine::new(store, app, runtime.handle().clone());
    Ok(Running { runtime, server, queue: jobs, engine })
}

fn load_tokens(args: &Args) -> Result<Option<Tokens>, StartError> {
    match (&args.tokens, args.allow_anonymous) {
        (Some(_), true) => Err(StartError::Contradiction),
        (Some(path), false) => match Tokens::load(path)? {
            tokens if tokens.len() == 0 => Err(TokensError::Empty(path.clone()).into()),
            tokens => Ok(Some(tokens)),
        },
        (None, false) if !args.listen.ip().to_canonical().is_loopback() => {
            Err(StartError::Exposed(args.listen))
        }
        (None, _) => Ok(None),
    }
}

fn limits(args: &Args) -> Limits {
    Limits {
        max_value_bytes: args.max_value,
        batch: args.batch.get() as u64,
        queue: args.queue.into(),
        queue_memory_bytes: args.queue_memory,
        max_memory_bytes: args.max_memory.unwrap_or_else(|| machine::memory_bytes() / 2),
        history_memory_bytes: args.history_memory,
        idempotency_memory_bytes: args.idempotency_memory,
        max_connections: machine::connections(args.max_connections.into()),
    }
}

fn open_store(args: &Args, limits: &Limits) -> Result<Store, StartError> {
    let mut options = Options::default();
    options.max_memory_bytes = limits.max_memory_bytes;
    options.history_bytes = limits.history_memory_bytes;
    options.idempotency_bytes = limits.idempotency_memory_bytes;
    Store::open(&args.data, options).map_err(|error| match error {
        kv::Error::Damaged(damage) => StartError::Damaged(damage, args.data.clone()),
        error => StartError::Store(error),
    })
}

/// A closed standard output is no reason not to serve.
fn say(line: std::fmt::Arguments) {
    let _ = writeln!(io::stdout(), "{line}");
}
