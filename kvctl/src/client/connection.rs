//! Connections, as ureq's plug-ins.
//!
//! ureq's own do not say whether a request had left before an error, look the host up for every
//! request, and send a request's head and body as two packets.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};

/// The size of a connection's input buffer, and of its output buffer.
pub(super) const BUFFER_BYTES: usize = 64 << 10;

/// The most output that is held back for what follows it.
const MAX_COALESCED_BYTES: usize = 8 << 10;

/// A connection that answered this recently is taken to be open, which saves six system calls.
const ASSUME_OPEN_FOR: Duration = Duration::from_millis(1);

/// Marks an error from before any byte of the request was sent.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct NotConnected(pub(super) ureq::Error);

/// Leaves the look-up to [`Dialer`], so that only a new connection pays for one.
#[derive(Debug)]
pub(super) struct ResolveLater;

impl Resolver for ResolveLater {
    fn resolve(
        &self,
        _: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

/// Looks the server up, connects, and shakes hands.
#[derive(Debug)]
pub(super) struct Dialer {
    connector: DefaultConnector,
    reached: Arc<AtomicBool>,
}

impl Dialer {
    pub(super) fn new(reached: Arc<AtomicBool>) -> Self {
        Self { connector: DefaultConnector::new(), reached }
    }

    fn dial(&self, to: &ConnectionDetails) -> Result<Box<dyn Transport>, ureq::Error> {
        let resolved = ConnectionDetails {
            addrs: DefaultResolver::default().resolve(to.uri, to.config, to.timeout)?,
            current_time: to.current_time.clone(),
            run_connector: to.run_connector.clone(),
            register_shutdown: to.register_shutdown.clone(),
            ..*to
        };
        self.connector.connect(&resolved, None)?.ok_or(ureq::Error::ConnectionFailed)
    }
}

impl Connector for Dialer {
    type Out = Connection;

    fn connect(
        &self,
        to: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<Connection>, ureq::Error> {
        let socket =
            self.dial(to).map_err(|error| ureq::Error::Other(Box::new(NotConnected(error))))?;
        self.reached.store(true, Ordering::Relaxed);
        Ok(Some(Connection { socket, unsent: Vec::new(), last_input: Instant::now() }))
    }
}

/// Holds small output back until an answer is awaited, so that a small request is one packet.
#[derive(Debug)]
pub(super) struct Connection {
    socket: Box<dyn Transport>,
    unsent: Vec<u8>,
    last_input: Instant,
}

impl Connection {
    fn flush(&mut self, timeout: NextTimeout) -> Result<(), ureq::Error> {
        for part in self.unsent.chunks(BUFFER_BYTES) {
            self.socket.buffers().output()[..part.len()].copy_from_slice(part);
            self.socket.transmit_output(part.len(), timeout)?;
        }
        self.unsent.clear();
        Ok(())
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.socket.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        if self.unsent.is_empty() && amount > MAX_COALESCED_BYTES {
            return self.socket.transmit_output(amount, timeout);
        }
        self.unsent.extend_from_slice(&self.socket.buffers().output()[..amount]);
        if self.unsent.len() > MAX_COALESCED_BYTES { self.flush(timeout) } else { Ok(()) }
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.flush(timeout)?;
        let progress = self.socket.await_input(timeout)?;
        self.last_input = Instant::now();
        Ok(progress)
    }

    fn is_open(&mut self) -> bool {
        self.last_input.elapsed() < ASSUME_OPEN_FOR || self.socket.is_open()
    }

    fn is_tls(&self) -> bool {
        self.socket.is_tls()
    }
}
