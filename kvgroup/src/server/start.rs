//! From flags to a server that is listening.
//!
//! Whatever can be refused cheaply is judged before the store is opened, so a wrong flag creates no
//! directory and waits for no recovery.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use rustix::process::Signal;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;

use super::args::Args;
use super::callers::Callers;
use super::connection::Connections;
use super::open::open_store;
use super::output::say;
use super::probes::{self, Phase};
use super::protocols::Protocols;
use super::slots::Slots;
use super::tls::{Tls, TlsError};
use super::{limits, listener, machine, signals, standby};
use crate::committer::{Engine, Job};
use crate::etcd;
use crate::http::{self, Cors, TrustedHosts};
use crate::service::{Access, Metrics, Service, Tokens, TokensError};
use kv::archive;
use kv::archive::owner::Owner;

pub(super) struct Running {
    pub(super) runtime: Runtime,
    pub(super) service: &'static Service,
    /// Ends once the server has stopped and its connections have closed.
    pub(super) server: JoinHandle<()>,
    pub(super) queue: Receiver<Job>,
    pub(super) engine: Engine,
    pub(super) owner: Option<Arc<Owner>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum StartError {
    #[error(
        "refusing to listen on {0} without tokens, since anyone who reaches it could read and \
         write everything; pass --tokens FILE, or --allow-anonymous if that is what you want"
    )]
    Exposed(SocketAddr),
    #[error("--allow-anonymous and --tokens or --tls-client-ca contradict each other; pass one")]
    Contradiction,
    #[error("--standby, --archive-wait and --archive-restore need an archive; pass --archive URL")]
    NoArchive,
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
    Store(archive::Error),
    #[error("cannot listen on {0}: {1}; choose another address with {2}")]
    Listen(SocketAddr, #[source] io::Error, &'static str),
    #[error("cannot start a thread or take a signal: {0}")]
    System(#[from] io::Error),
}

impl StartError {
    pub(super) fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::Exposed(_)
                | Self::Contradiction
                | Self::NoArchive
                | Self::Store(archive::Error::Url(_))
        )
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
    let access = Access::new(tokens, args.tls_client_ca.is_some());
    let (following, service) = Default::default();
    let phase = &*Box::leak(Box::new(Phase { access, following, service }));
    let hangups = signal(SignalKind::hangup())?;
    runtime.spawn(signals::reload_on(hangups, &phase.access, args.tokens.clone(), tls.clone()));
    let stops = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    runtime.spawn(signals::stop_on(stops, &phase.service));
    // Once this is caught, a write past `ulimit -f` fails, where it would have killed the process.
    let _ = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;

    if let Some(address) = args.probe_listen {
        let failed = |cause| StartError::Listen(address, cause, "--probe-listen");
        let socket = listener::listen(address).map_err(failed)?;
        tracing::info!(address = %socket.local_addr()?, "answering probes");
        runtime.spawn(probes::serve_forever(socket, phase));
    }
    let cannot_listen = |cause| StartError::Listen(args.listen, cause, "--listen");
    if args.archive.is_some() {
        // A start that is bound to fail must not fence the server that has the port.
        listener::bind(args.listen).map_err(cannot_listen)?;
    }
    let limits = limits::in_force(&args);
    let metrics = &*Box::leak(Box::new(Metrics::new()));
    let (store, owner) = open_store(&args, &limits, metrics, phase)?;
    say(recovered(&store));
    let socket = listener::listen(args.listen).map_err(cannot_listen)?;
    let address = socket.local_addr()?;

    let hosts = match args.tokens.is_some() || args.allow_anonymous || args.tls_client_ca.is_some()
    {
        true => TrustedHosts::Any,
        false => TrustedHosts::LocalAnd(args.allow_host),
    };
    let (service, queue, engine) =
        Service::start(store, limits, &phase.access, metrics, owner.clone());
    phase.service.get_or_init(|| service);
    if args.standby {
        runtime.spawn(standby::follow_when_replaced(service));
    }
    if let Some(tls) = &tls {
        service.metrics.certificate_expiry.get_or_init(|| tls.expiry.clone());
    }
    let protocols = Protocols {
        service,
        http: http::Api::new(service, hosts, Cors(args.allow_origin), args.stall_timeout),
        etcd: etcd::Api::new(service, args.stall_timeout, tls.is_some()),
        callers: Callers::new(args.access_log),
    };
    let connections = Box::leak(Box::new(Connections {
        service,
        protocols,
        slots: Slots::for_connections(service.limits.max_connections as usize),
        tls,
        idle_timeout: args.idle_timeout,
        stall_timeout: args.stall_timeout,
    }));
    let server = runtime.spawn(listener::accept_until_stopped(socket, connections, args.standby));

    say(format!("listening on {address}"));
    tracing::info!(%address, data = %args.data.to_string_lossy().escape_debug(), version = service.stats().version.get(), "serving");
    Ok(Running { runtime, service, server, queue, engine, owner })
}

/// What the store holds. After a takeover, that is not what its directory had when it was opened.
fn recovered(store: &kv::Store) -> String {
    let kv::Summary { keys, records, torn_bytes, version, .. } = *store.recovered();
    let now = store.reader().stats();
    if now.version != version {
        return format!("recovered {} keys, and took over at version {}", now.keys, now.version);
    }
    format!(
        "recovered {keys} keys from {records} records, cut {torn_bytes} bytes from the end of the log"
    )
}

fn load_tokens(args: &Args) -> Result<Option<Tokens>, StartError> {
    let takes_certificates = args.tls_client_ca.is_some();
    match (&args.tokens, args.allow_anonymous) {
        (None, true) if takes_certificates => Err(StartError::Contradiction),
        (Some(_), true) => Err(StartError::Contradiction),
        (Some(path), false) => match Tokens::load(path)? {
            tokens if tokens.len() == 0 => Err(TokensError::Empty(path.clone()).into()),
            tokens => Ok(Some(tokens)),
        },
        (None, false) if !takes_certificates && !args.listen.ip().to_canonical().is_loopback() => {
            Err(StartError::Exposed(args.listen))
        }
        (None, _) => Ok(None),
    }
}
